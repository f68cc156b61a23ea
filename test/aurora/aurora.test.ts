/** The rules of Aurora's API, where they are not those of the native one. */
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { expect, test } from 'vitest';
import {
  auroraClient,
  auroraJob,
  basic,
  encodeCall,
  keyOf,
  PROTOCOLS,
  pretendHosts,
  WRITE_METHODS,
} from '../support/aurora.ts';
import { CLI, eventually, killNow, startCluster } from '../support/cluster.ts';

async function start(config = {}, hosts = ['a']) {
  const cluster = await startCluster({ agentArgs: false, config });
  await cluster.simulate(pretendHosts(...hosts));
  const authorization = basic(`me:${cluster.token}`);
  const http = (path, init = {}) =>
    fetch(cluster.url + path, {
      redirect: 'manual',
      ...init,
      headers: { authorization, ...init.headers },
    });
  return { cluster, aurora: auroraClient(cluster), http };
}

const job = keyOf('web');
const FAST = { updateGroupSize: 1, rollbackOnFailure: true };
const updateTo = (options, settings = FAST) => ({
  request: { ...auroraJob('web', options), settings },
});

test('jobs: created, added to, restarted and killed at once, and shared with the native API', async () => {
  const { cluster, aurora } = await start();
  const description = auroraJob('web', { instanceCount: 600 });
  await aurora.ok('createJob', { description });
  expect(await aurora.tasks({ jobKeys: [job] })).toHaveLength(600);
  expect(await auroraClient(cluster, 'json').tasks({ offset: 10, limit: 500 })).toHaveLength(500);
  expect(await aurora.outcome('createJob', { description })).toMatch(
    /^INVALID_REQUEST.*already exists/,
  );

  const before = await aurora.running(job, 600);
  expect(await aurora.outcome('restartShards', { job, shardIds: [1, 600] })).toMatch(
    /^INVALID_REQUEST.*600/,
  );
  expect(await aurora.outcome('restartShards', { job, shardIds: [] })).toMatch(/^ERROR/);
  await aurora.ok('restartShards', { job, shardIds: before.map(({ instanceId }) => instanceId) });
  expect(
    await aurora.tasks({ taskIds: before.map(({ taskId }) => taskId), statuses: ['RUNNING'] }),
  ).toEqual([]);
  await aurora.running(job, 600);

  await aurora.ok('killTasks', { job, instances: Array.from({ length: 700 }, (_, i) => i + 2) });
  await aurora.running(job, 2);
  expect(await aurora.outcome('killTasks', { job, instances: [5] })).toBe('OK: No tasks to kill.');
  await eventually(async () => expect(await aurora.tasks({ statuses: ['KILLING'] })).toEqual([]));
  await aurora.ok('addInstances', { key: { jobKey: job, instanceId: 1 }, count: 2 });
  expect((await aurora.ok('getConfigSummary', { job })).summary.groups).toMatchObject([
    { instances: [{ first: 0, last: 3 }] },
  ]);
  await aurora.ok('pruneTasks', { query: { statuses: [] } });
  expect(await aurora.tasks({})).toHaveLength(4);

  const native = { ...keyOf('native'), command: 'sleep 600', instances: 2, env: { A: 'b' } };
  expect(await cluster.boreal('run', '--detach', cluster.file(native))).toMatchObject({ code: 0 });
  const [{ task: taskConfig }] = await aurora.running(keyOf('native'), 2);
  const { key } = await aurora.ok('startJobUpdate', {
    request: { taskConfig, instanceCount: 3, settings: FAST },
  });
  const { instanceEvents } = await aurora.updateIn(key, 'ROLLED_FORWARD');
  expect(instanceEvents.map(({ instanceId }) => instanceId)).toEqual([2, 2]);
  expect(await aurora.ok('getRoleSummary')).toEqual({
    summaries: [{ role: 'www', jobCount: 2, cronJobCount: 0 }],
  });
  await cluster.boreal('stop', 'www/prod/web');
  await aurora.running(job, 0);
});

test('a name is free once its tasks have ended, and a descheduled run goes on', async () => {
  const { aurora } = await start();
  const batch = auroraJob('web', { task: { isService: false } });
  const cron = { ...batch, cronSchedule: '0 3 1 1 *' };
  const finish = async () => {
    const [{ taskId }] = await aurora.running(job, 1);
    await aurora.ok('forceTaskState', { taskId, status: 'FINISHED' });
  };
  await aurora.ok('createJob', { description: batch });
  expect(await aurora.outcome('scheduleCronJob', { description: cron })).toMatch(
    /^INVALID_REQUEST.*active tasks/,
  );
  await finish();
  await aurora.ok('createJob', { description: batch });
  await finish();
  expect((await aurora.ok('getJobSummary', { role: 'www' })).summaries).toMatchObject([
    { stats: { finishedTaskCount: 2 } },
  ]);

  const overQuota = auroraJob('web', { task: { tier: 'preferred' } });
  const overQuotaBatch = auroraJob('web', { task: { isService: false, tier: 'preferred' } });
  const overQuotaCron = { ...cron, taskConfig: { ...batch.taskConfig, tier: 'preferred' } };
  const noSuchInstance = { ...FAST, updateOnlyTheseInstances: [{ first: 5, last: 5 }] };
  for (const [name, args, why] of [
    ['createJob', { description: overQuota }, /^INVALID_REQUEST.*quota/],
    ['createJob', { description: overQuotaBatch }, /^INVALID_REQUEST.*quota/],
    ['scheduleCronJob', { description: overQuotaCron }, /^INVALID_REQUEST.*quota/],
    ['startJobUpdate', { request: { ...overQuota, settings: FAST } }, /^INVALID_REQUEST.*quota/],
    ['startJobUpdate', updateTo({}, noSuchInstance), /^INVALID_REQUEST.*no instance 5/],
  ]) {
    expect(await aurora.outcome(name, args)).toMatch(why);
    expect(await aurora.tasks({})).toHaveLength(2);
  }

  expect(await aurora.outcome('replaceCronTemplate', { config: cron })).toMatch(
    /^INVALID_REQUEST.*No cron/,
  );
  expect(await aurora.outcome('createJob', { description: cron })).toMatch(/^INVALID_REQUEST/);
  await aurora.ok('scheduleCronJob', { description: cron });
  await aurora.ok('replaceCronTemplate', { config: { ...cron, cronSchedule: '0 4 1 1 *' } });
  expect((await aurora.ok('getJobs')).configs).toMatchObject([{ cronSchedule: '0 4 1 1 *' }]);
  expect(await aurora.outcome('createJob', { description: batch })).toMatch(
    /^INVALID_REQUEST.*cron job/,
  );
  expect((await aurora.ok('getJobs')).configs[0].cronCollisionPolicy).toBe('KILL_EXISTING');
  await aurora.ok('startCronJob', { job });
  const [run] = await aurora.running(job, 1);
  await aurora.ok('descheduleCronJob', { job });
  expect(await aurora.outcome('descheduleCronJob', { job })).toMatch(/^OK.*not scheduled/);
  expect(await aurora.running(job, 1)).toEqual([run]);
  await aurora.ok('killTasks', { job });
  await eventually(() => aurora.ok('createJob', { description: auroraJob('web') }));

  const [{ taskId }] = await aurora.running(job, 1);
  expect(await aurora.outcome('forceTaskState', { taskId, status: 'PENDING' })).toMatch(
    /^OK.*cannot become/,
  );
  await aurora.ok('forceTaskState', { taskId, status: 'LOST' });
  expect((await aurora.running(job, 1))[0].taskId).not.toBe(taskId);
});

test('updates: make a job, pause by batch, lock it, answer a retry, and outlast the server', async () => {
  const { cluster, aurora } = await start();
  const settings = {
    updateStrategy: { varBatchStrategy: { groupSizes: [1, 2], autopauseAfterBatch: true } },
  };
  const metadata = [{ key: 'org.apache.aurora.client.update_id', value: 'abc' }];
  const tagged = { ...updateTo({ instanceCount: 3 }, settings).request, metadata };
  const { key } = await aurora.ok('startJobUpdate', { request: tagged, message: 'first' });
  await aurora.updateIn(key, 'ROLL_FORWARD_PAUSED');

  await killNow(cluster.server);
  await cluster.startServer();
  expect(await aurora.call('startJobUpdate', { request: tagged })).toMatchObject({
    responseCode: 'INVALID_REQUEST',
    result: { startJobUpdateResult: { key, updateSummary: { metadata, user: 'admin' } } },
  });
  for (const [name, args] of [
    ['killTasks', { job }],
    ['restartShards', { job, shardIds: [0] }],
    ['addInstances', { key: { jobKey: job, instanceId: 0 }, count: 1 }],
    ['createJob', { description: auroraJob('web') }],
    ['descheduleCronJob', { job }],
  ]) {
    expect(await aurora.outcome(name, args)).toMatch(/^JOB_UPDATING_ERROR/);
  }
  expect(await aurora.ok('pulseJobUpdate', { key })).toEqual({ status: 'FINISHED' });
  expect(await aurora.outcome('pauseJobUpdate', { key: { ...key, job: keyOf('other') } })).toMatch(
    /^INVALID_REQUEST/,
  );
  await aurora.ok('resumeJobUpdate', { key, message: 'go on' });
  const { update, updateEvents, instanceEvents } = await aurora.updateIn(key, 'ROLLED_FORWARD');
  expect(update.instructions).toMatchObject({
    initialState: [],
    desiredState: { instances: [{ first: 0, last: 2 }] },
    settings,
  });
  expect(updateEvents.map(({ user, message }) => [user, message])).toEqual([
    ['admin', 'first'],
    [undefined, 'Update auto paused'],
    ['admin', 'go on'],
    [undefined, undefined],
  ]);
  for (const action of ['INSTANCE_UPDATING', 'INSTANCE_UPDATED']) {
    expect(instanceEvents.filter((event) => event.action === action)).toHaveLength(3);
  }
  expect(await aurora.outcome('rollbackJobUpdate', { key })).toMatch(/^INVALID_REQUEST/);

  const same = updateTo({ instanceCount: 3 });
  const { executorConfig } = same.request.taskConfig;
  executorConfig.data = JSON.stringify(JSON.parse(executorConfig.data));
  expect(await aurora.call('startJobUpdate', same)).toMatchObject({
    responseCode: 'OK',
    details: [{ message: expect.stringMatching(/unchanged/) }],
  });

  const only = { ...FAST, updateOnlyTheseInstances: [{ first: 1, last: 2 }] };
  const canary = updateTo({ cmdline: 'sleep 9', instanceCount: 2 }, only);
  const groupOf = (n) => [{ instances: [{ first: n, last: n }], config: { executorConfig } }];
  expect(await aurora.ok('getJobUpdateDiff', canary)).toMatchObject({
    add: [],
    unchanged: groupOf(0),
    update: groupOf(1),
    remove: groupOf(2),
  });
  const second = await aurora.ok('startJobUpdate', canary);
  await aurora.updateIn(second.key, 'ROLLED_FORWARD');
  expect((await aurora.ok('getConfigSummary', { job })).summary.groups).toHaveLength(2);
  const { updateSummaries } = await aurora.ok('getJobUpdateSummaries', {
    jobUpdateQuery: { role: 'www' },
  });
  expect(updateSummaries.map((summary) => summary.key)).toEqual([second.key, key]);
});

test("a drain's default SLA holds back a job that has none, until the timeout", async () => {
  const { cluster, aurora, http } = await start();
  await aurora.ok('createJob', { description: auroraJob('web', { instanceCount: 2 }) });
  const old = await aurora.running(job, 2);
  await eventually(async () => {
    const tasks = await aurora.tasks({});
    expect(
      Date.now() - Math.max(...tasks.map(({ taskEvents }) => taskEvents.at(-1).timestamp)),
    ).toBeGreaterThan(3000);
  });
  await cluster.simulate(pretendHosts('b'));
  const hosts = { hostNames: ['a', 'typo'] };
  const defaultSlaPolicy = { countSlaPolicy: { count: 1, durationSecs: 3 } };
  expect(
    await aurora.call('slaDrainHosts', { hosts, defaultSlaPolicy, timeoutSecs: 3600 }),
  ).toMatchObject({
    details: [{ message: 'Unknown hosts: typo' }],
    result: { drainHostsResult: { statuses: [{ host: 'a', mode: 'DRAINING' }] } },
  });
  await eventually(async () =>
    expect((await (await http('/maintenance')).json()).DRAINED).toEqual(['a']),
  );
  const timesOf = async (query, status) =>
    (await aurora.tasks(query)).map(
      ({ taskEvents }) => taskEvents.find((event) => event.status === status).timestamp,
    );
  const evicted = await timesOf({ taskIds: old.map(({ taskId }) => taskId) }, 'DRAINING');
  const started = await timesOf({ slaveHosts: ['b'] }, 'RUNNING');
  expect(Math.max(...evicted)).toBeGreaterThanOrEqual(Math.min(...started) + 3000);

  const coordinated = { coordinatorSlaPolicy: { coordinatorUrl: 'http://127.0.0.1:1/' } };
  expect(await aurora.outcome('slaDrainHosts', { hosts, defaultSlaPolicy: coordinated })).toMatch(
    /^INVALID_REQUEST.*coordinators.allow/,
  );
  await aurora.ok('slaDrainHosts', {
    hosts: { hostNames: ['b'] },
    defaultSlaPolicy,
    timeoutSecs: 1,
  });
  await eventually(async () =>
    expect((await (await http('/maintenance')).json()).DRAINED).toEqual(['a', 'b']),
  );
});

test('a backup is staged, trimmed and committed under a running server', async () => {
  const { cluster, aurora } = await start();
  await aurora.ok('createJob', { description: auroraJob('web', { instanceCount: 2 }) });
  const [kept, dropped] = await aurora.running(job, 2);
  await aurora.ok('performBackup');
  await aurora.ok('createJob', { description: auroraJob('later') });
  await aurora.running(keyOf('later'), 1);

  const [backupId] = (await aurora.ok('listBackups')).backups;
  expect(await aurora.outcome('commitRecovery')).toMatch(/^ERROR: No backup loaded/);
  expect(await aurora.outcome('stageRecovery', { backupId: '../boreal.db' })).toMatch(
    /^ERROR: There is no backup/,
  );
  await aurora.ok('stageRecovery', { backupId });
  expect(await aurora.outcome('stageRecovery', { backupId })).toMatch(/^ERROR.*already staged/);
  await aurora.ok('deleteRecoveryTasks', { query: { taskIds: [dropped.taskId] } });
  expect((await aurora.ok('queryRecovery', { query: {} })).tasks).toMatchObject([
    { assignedTask: kept },
  ]);
  expect(await aurora.tasks({})).toHaveLength(3);

  await aurora.ok('commitRecovery');
  await eventually(async () => expect((await cluster.json('backup', 'settle')).count).toBe(2));
  expect(await aurora.tasks({})).toMatchObject([{ assignedTask: kept, status: 'RUNNING' }]);
});

test('logins: a token is the password, old ones can be imported, and reads can be open', async () => {
  const { cluster, http } = await start({ openReads: true });
  const args = [CLI, 'token', 'create', 'ann', '--role', 'www', '--import'];
  const printed = execFileSync(process.execPath, args, {
    env: cluster.env,
    input: 'open: sesame\n',
  });
  expect(String(printed)).not.toContain('sesame');
  const as = (login) => auroraClient(cluster, 'binary', login);
  const description = auroraJob('web');

  await as('ann:open: sesame').ok('createJob', { description });
  expect(await as(null).tasks({})).toHaveLength(1);
  for (const login of [null, 'ann:wrong', 'bob:open: sesame']) {
    await expect(as(login).call('killTasks', { job: keyOf('none') })).rejects.toThrow('HTTP 401');
  }
  await cluster.client.createToken({ name: 'eve', scope: 'deploy', roles: ['db'], password: 'x' });
  const key = { job, id: '1', jobKey: job, instanceId: 0 };
  const anyArgs = { ...updateTo({}), job, key, description, config: description };
  for (const name of WRITE_METHODS) {
    expect(await as('eve:x').outcome(name, anyArgs), name).toMatch(/^AUTH_FAILED/);
  }
  expect(WRITE_METHODS).toHaveLength(32);
  const fromPage = await http('/apibeta/snapshot', {
    method: 'POST',
    headers: { origin: 'http://elsewhere.example' },
  });
  expect([fromPage.status, fromPage.headers.get('www-authenticate')]).toEqual([
    401,
    expect.stringMatching(/^Basic/),
  ]);
});

test('/apibeta and the plain endpoints', async () => {
  const { cluster, aurora, http } = await start();
  const get = async (path) => (await http(path)).json();
  const beta = (name, body) =>
    http(`/apibeta/${name}`, { method: 'POST', body: JSON.stringify(body) });
  await beta('createJob', {
    description: auroraJob('web', { cmdline: 'serve {{thermos.ports[http]}}' }),
  });
  const resources = [{ numCpus: 5000 }, { ramMb: 1 }, { diskMb: 2 }];
  await beta('createJob', { description: auroraJob('big', { task: { resources } }) });
  await beta('scheduleCronJob', {
    description: auroraJob('tick', { cronSchedule: '0 3 1 1 *', task: { isService: false } }),
  });
  await beta('setQuota', { ownerRole: 'www', quota: { resources } });
  const [{ assignedPorts, task }] = await aurora.running(job, 1);

  expect(await (await beta('getPendingReason', { query: { role: 'www' } })).json()).toMatchObject({
    responseCode: 'OK',
    result: { getPendingReasonResult: { reasons: [{ reason: 'Insufficient: CPU' }] } },
  });
  expect((await beta('getJob', {})).status).toBe(404);
  expect((await (await beta('killTasks', { job, instance: [1] })).json()).detail).toMatch(
    /did you mean instances/,
  );
  expect(await get('/pendingtasks')).toEqual([
    {
      name: 'www/prod/big',
      taskIds: [expect.any(String)],
      penaltyMs: 0,
      reason: '[Insufficient: CPU]',
    },
  ]);
  expect(await get('/quotas?role=www')).toEqual({
    www: { cpu_cores: 5000, ram_mb: 1, disk_mb: 2 },
  });
  expect(await get('/cron')).toEqual({ scheduled: { 'www/prod/tick': '0 3 1 1 *' } });
  expect(await get('/tiers')).toMatchObject({
    default: 'preemptible',
    tiers: { preferred: { preemptible: false } },
  });
  expect((await get('/offers'))[0].resources[0]).toMatchObject({
    name: 'cpus',
    scalar: { value: 999.9 },
  });
  const { taskConfigs, agents } = await get('/state');
  expect(taskConfigs[agents.a[0]]).toEqual(task);
  const moved = await http('/mname/www/prod/web/0/a/b?c=d');
  expect([moved.status, moved.headers.get('location')]).toEqual([
    307,
    expect.stringMatching(`:${assignedPorts.http}/a/b\\?c=d$`),
  ]);
  expect((await http('/structdump/cron/www/prod/tick')).headers.get('location')).toBe(
    '/jobs/www/prod/tick',
  );
  expect((await http('/mname/www/prod/big/0')).status).toBe(404);
  expect((await fetch(`${cluster.url}/state`)).status).toBe(401);
});

test('bad input is refused, and changes nothing', async () => {
  const { cluster, aurora, http } = await start();
  const post = async (type, body) => {
    const reply = await http('/api', { method: 'POST', headers: { 'content-type': type }, body });
    return `${reply.status} ${await reply.text()}`;
  };
  for (const [protocol, { type }] of Object.entries(PROTOCOLS)) {
    const whole = encodeCall(protocol, 'createJob', 1, { description: auroraJob('web') });
    expect(await post(type, whole.subarray(0, -5))).toMatch(/^400.*cut short/);
    expect(await post(type, '')).toMatch(/^400/);
  }
  const { type } = PROTOCOLS.binary;
  const head = encodeCall('binary', 'getJobs', 1, {}).subarray(0, -1);
  const followedBy = (hex) => Buffer.concat([head, Buffer.from(hex, 'hex')]);
  expect(await post(type, followedBy('0b00017fffffff'))).toMatch(/^400.*claims a size/);
  expect(await post(type, followedBy('0c0063'.repeat(1e6)))).toMatch(/^400.*nests/);
  expect(await post('application/json', '['.repeat(3e6))).toMatch(/^400.*nests/);
  expect(await post('text/plain', '[]')).toMatch(/^415/);
  // It is refused by its stated length, before any of it has been sent.
  const headers = {
    authorization: basic(`:${cluster.token}`),
    'content-type': type,
    'content-length': 4 * 2 ** 20 + 1,
  };
  const oversized = request(`${cluster.url}/api`, { method: 'POST', headers }).on(
    'error',
    () => {},
  );
  oversized.flushHeaders();
  expect((await once(oversized, 'response'))[0].statusCode).toBe(413);
  oversized.destroy();
  await expect(aurora.call('acquireLock')).rejects.toMatchObject({
    type: 1,
    message: expect.stringMatching(/acquireLock/),
  });

  const disguised = { ...auroraJob('web'), key: keyOf('other') };
  expect(await aurora.outcome('createJob', { description: disguised })).toMatch(
    /^INVALID_REQUEST.*differs/,
  );
  expect(await aurora.outcome('createJob')).toMatch(/^ERROR.*description is missing/);
  expect(await aurora.outcome('killTasks', { job: { ...job, name: 'a/b' } })).toMatch(
    /^ERROR.*job name/,
  );
  expect(
    await aurora.outcome('setQuota', { ownerRole: 'www', quota: { resources: [{ numCpus: 1 }] } }),
  ).toMatch(/^ERROR.*ramMb/);
  expect(await aurora.outcome('startJobUpdate', updateTo({}, { updateGroupSize: 0 }))).toMatch(
    /^INVALID_REQUEST/,
  );
  expect(await aurora.outcome('startJobUpdate', updateTo({ task: { isService: false } }))).toMatch(
    /^INVALID_REQUEST/,
  );
  expect(await aurora.outcome('pruneTasks', { query: { statuses: ['RUNNING'] } })).toMatch(
    /^ERROR/,
  );
  // A job that an update would create is checked as any other.
  const dedicated = {
    name: 'dedicated',
    constraint: { value: { negated: false, values: ['db'] } },
  };
  const intruder = auroraJob('web', { task: { constraints: [dedicated] } });
  for (const [name, args] of [
    ['createJob', { description: intruder }],
    ['startJobUpdate', { request: { ...intruder, settings: FAST } }],
  ]) {
    expect(await aurora.outcome(name, args)).toMatch(/^INVALID_REQUEST.*Only db may use/);
  }
  expect(await aurora.ok('getJobs')).toEqual({ configs: [] });

  const container = { docker: { image: 'example.test/web:1' } };
  const bare = auroraJob('bare', { task: { container, executorConfig: undefined } });
  await aurora.ok('createJob', { description: bare });
  expect((await aurora.ok('getTasksWithoutConfigs', { query: {} })).tasks).toHaveLength(1);
});
