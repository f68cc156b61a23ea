/** A change that does not alter what a task runs keeps its progress. */
import { expect, test } from 'vitest';
import { drain, outcome, releases, roll, web } from '../../../test/simulation/changing.ts';
import {
  batch,
  type Simulation,
  service,
  simulate,
  specOf,
} from '../../../test/simulation/cluster.ts';
import { watchSafety } from '../../../test/simulation/safety.ts';
import { cores, hostsOf, inRacks, on, run, victimNames } from '../../../test/simulation/stories.ts';
import { running, statusesOf } from '../../../test/simulation/telling.ts';
import { HOUR, MINUTE } from '../../model/clock.ts';
import type { JobInput } from '../../model/job.ts';
import { schedulingFields } from '../../model/job-fields.ts';
import { parseRanges } from '../../model/ranges.ts';
import { isLive } from '../../model/task.ts';
import { scaleJob, stopJob } from '../controllers/changes.ts';
import { startRun } from '../controllers/cron-runs.ts';
import { statusOf } from '../controllers/status.ts';
import { planJobs } from '../explain/plan.ts';
import { setQuota } from './quota.ts';

const plan = ({ state }: Simulation, input: JobInput) =>
  planJobs(state, [specOf(input)], () => 0).jobs[0];
const liveIds = (cluster: Simulation) =>
  cluster
    .tasks()
    .filter(isLive)
    .map(({ id }) => id);
const status = (cluster: Simulation, name: string) =>
  statusOf(cluster.job(name), cluster.state.indexes.entryOf(cluster.job(name).config));

const work = (fields: Partial<JobInput> = {}) =>
  batch('work', { instances: 3, command: 'serve', ports: ['http'], ...fields });

/** Instance 0 has finished, 1 has failed and 2 runs. */
async function partlyDone(fields: Partial<JobInput> = {}): Promise<Simulation> {
  const cluster = await running(work(fields));
  watchSafety(cluster);
  cluster.crashInstance('work', 0, 0);
  cluster.crashInstance('work', 1, 1);
  cluster.settle();
  return cluster;
}

const CHANGES: { [Field in keyof typeof schedulingFields]: NonNullable<JobInput[Field]> } = {
  tier: 'preferred',
  priority: 7,
  constraints: { host: 'host-0' },
  maxFailures: 3,
  timeLimit: '1h',
  partition: { delay: '1h' },
  atMostOne: true,
  sticky: true,
  announce: { primary: 'http' },
  metadata: [{ key: 'build', value: '42' }],
};

test('a new priority does not run 50 finished instances again', async () => {
  const job = batch('work', { instances: 50, command: 'sleep 1; exit 0' });
  const cluster = await running(job);
  cluster.advance(MINUTE);
  expect(plan(cluster, { ...job, priority: 5 })).toMatchObject({
    kept: '0-49',
    replaced: '',
    placements: [],
  });

  run(cluster, { ...job, priority: 5 });
  expect(cluster.launchCount('work')).toBe(50);
  expect(status(cluster, 'work')).toMatchObject({
    state: 'finished',
    version: 2,
    outdated: undefined,
  });
});

test.for(Object.entries(CHANGES))('a running task takes a new %s', async ([field, value]) => {
  const cluster = await running(work());
  cluster.crashInstance('work', 0, 0);
  cluster.settle();
  const [before, changed] = [liveIds(cluster), work({ [field]: value })];
  expect(plan(cluster, changed)).toMatchObject({ result: 'changed', kept: '0-2', replaced: '' });

  run(cluster, changed);
  expect(liveIds(cluster)).toEqual(before);
  expect(cluster.task('work', 2).config).toBe(cluster.job('work').config);
  expect(cluster.launchCount('work')).toBe(3);
});

test('a service takes such a change with no update, and so does a canary', async () => {
  const cluster = await running(web(1, { instances: 3, ports: ['http'] }));
  const before = liveIds(cluster);
  const changed = web(1, { instances: 3, ports: ['http'], priority: 2, stop: { withdraw: '9s' } });
  const priorities = () => cluster.tasks('web').map(({ config }) => config.spec.priority);

  expect(roll(cluster, changed, '1').update).toBeUndefined();
  expect(priorities()).toEqual([0, 2, 0]);
  expect(roll(cluster, changed).update).toBeUndefined();
  expect([priorities(), liveIds(cluster)]).toEqual([[2, 2, 2], before]);
});

test.for<[string, Partial<JobInput>, string, string[]]>([
  ['priority', { priority: 1 }, '', ['FINISHED', 'FAILED', 'RUNNING']],
  ['a lower timeLimit', { timeLimit: '1h' }, '', ['FINISHED', 'FAILED', 'RUNNING']],
  ['a higher timeLimit', { timeLimit: '3h' }, '1', ['FINISHED', 'FAILED', 'RUNNING', 'RUNNING']],
  ['resources', cores(1), '1-2', ['FINISHED', 'FAILED', 'KILLED', 'RUNNING', 'RUNNING']],
  [
    'env',
    { env: { A: 'b' } },
    '0-2',
    ['FINISHED', 'FAILED', 'KILLED', 'RUNNING', 'RUNNING', 'RUNNING'],
  ],
])('what runs again for %s', async ([, fields, replaced, statuses]) => {
  const cluster = await partlyDone({ timeLimit: '2h' });
  const changed = work({ timeLimit: '2h', ...fields });
  expect(plan(cluster, changed).replaced).toBe(replaced);

  run(cluster, changed);
  expect(statusesOf(cluster, 'work')).toEqual(statuses);
});

test('a higher maxFailures gives every instance the attempts that are left', async () => {
  const cluster = await partlyDone();
  run(cluster, work({ maxFailures: 2 }));
  for (const instance of [1, 2]) cluster.crashInstance('work', instance);
  cluster.advance(HOUR);

  expect(cluster.runningInstances('work')).toEqual([2]);
  expect(status(cluster, 'work').counts).toMatchObject({ finished: 1, failed: 1 });
});

test('a task that finishes before the change has reached it is not run again', async () => {
  const cluster = await running(work({ instances: 1 }));
  cluster.crashInstance('work', 0, 0);
  cluster.deploy(work({ instances: 1, ...cores(1) }));
  await cluster.crash({ commit: 'written' });
  cluster.advance(HOUR);

  expect(statusesOf(cluster, 'work')).toEqual(['FINISHED']);
});

test('preemption goes by the new priority, of the victim and of the task that waits', async () => {
  const cluster = await simulate();
  const job = (name: string, priority: number) => service(name, cores(4, { priority }));
  run(cluster, job('old', 1), job('old', 5), job('new', 3));
  cluster.advance(HOUR);
  expect(victimNames(cluster)).toEqual([]);
  expect(plan(cluster, job('new', 6)).placements[0].preempts).toMatchObject([{ instance: 0 }]);

  run(cluster, job('old', 2));
  cluster.advance(HOUR);
  expect(victimNames(cluster)).toEqual(['old']);
  run(cluster, job('old', 4));
  cluster.advance(HOUR);
  expect(victimNames(cluster)).toEqual(['new', 'old']);
});

test('a new tier is charged to the quota, for the instances that have not ended', async () => {
  const cluster = await running(work(cores(1)), { settings: { unlimitedQuota: false } });
  const limit = { cpu: 2000, ram: 9999, disk: 9999, gpu: 0 };
  const { role } = cluster.job('work').config.spec;
  cluster.write((state) => setQuota(state, role, limit));
  const promoted = work(cores(1, { tier: 'preferred' }));
  cluster.crashInstance('work', 0, 0);
  cluster.settle();
  run(cluster, promoted);
  expect(cluster.state.accounts.consumption(role).prodShared.cpu).toBe(2000);
  run(cluster, work(cores(1)));
  expect(cluster.state.accounts.consumption(role).prodShared.cpu).toBe(0);
  expect(cluster.launchCount('work')).toBe(3);
});

test('a revocable tier replaces a task, since its CPU is from another pool', async () => {
  const cluster = await running(web(1), { hosts: [{ revocableCpu: 1000 }] });
  expect(plan(cluster, web(1, { tier: 'revocable' })).replaced).toBe('0');
  roll(cluster, web(1, { tier: 'revocable' }));

  expect(outcome(cluster)).toBe('ROLLED_FORWARD');
  expect(statusesOf(cluster, 'web')).toEqual(['KILLED', 'RUNNING']);
});

test('new constraints move only the tasks whose hosts do not meet them', async () => {
  const cluster = await running(web(1, { instances: 3 }), { hosts: inRacks('a', 'b', 'c') });
  watchSafety(cluster);
  const moved = cluster.tasks('web').find(({ host }) => host === 'host-2')!;
  const changed = web(1, { instances: 3, constraints: { rack: '!c' } });
  expect(plan(cluster, changed).replaced).toBe(String(moved.instance));

  roll(cluster, changed);
  expect(outcome(cluster)).toBe('ROLLED_FORWARD');
  expect(cluster.tasks('web', 'KILLED').map(({ id }) => id)).toEqual([moved.id]);
  expect(hostsOf(cluster, 'web')).not.toContain('host-2');
});

test('a new limit moves only the tasks beyond it', async () => {
  const cluster = await running(work(on('host-0')), { hosts: 2 });
  watchSafety(cluster);
  const changed = work({ constraints: { host: 'limit:2' } });
  expect(plan(cluster, changed)).toMatchObject({ kept: '0-1', replaced: '2' });

  run(cluster, changed);
  expect(hostsOf(cluster, 'work')).toEqual(['host-0', 'host-0', 'host-1']);
  expect(cluster.launchCount('work')).toBe(4);
});

test('a new partition.delay applies to a task that is already out of reach', async () => {
  const cluster = await running(web(1, { partition: { delay: '10h' } }), { hosts: 3 });
  cluster.cutOff(cluster.task('web').host!);
  cluster.advance(HOUR);
  expect(statusesOf(cluster, 'web')).toEqual(['PARTITIONED']);

  run(cluster, web(1, { partition: { delay: '2h' } }));
  expect(statusesOf(cluster, 'web')).toEqual(['PARTITIONED']);
  cluster.advance(2 * HOUR);
  expect(statusesOf(cluster, 'web')).toEqual(['LOST', 'RUNNING']);
});

test('a task that becomes sticky keeps to the host that it is on', async () => {
  const cluster = await running(web(1), { hosts: 2 });
  run(cluster, web(1, { sticky: true }));

  expect(cluster.state.tables.homes.all()).toMatchObject([{ host: cluster.task('web').host }]);
});

test('a job that becomes atMostOne during a drain first comes down to one copy', async () => {
  const slow = { env: { START_MS: String(5 * MINUTE) } };
  const cluster = await running(web(1, slow), { hosts: 2 });
  cluster.advance(HOUR);
  drain(cluster, cluster.task('web').host!);
  expect(statusesOf(cluster, 'web')).toEqual(['RUNNING', 'STARTING']);

  roll(cluster, web(1, { ...slow, atMostOne: true }));
  expect(statusesOf(cluster, 'web')).toEqual(['KILLED', 'STARTING']);
  expect(outcome(cluster)).toBe('ROLLED_FORWARD');
});

test('scaling up does not replace an instance that a canary left beyond the count', async () => {
  const cluster = await running(web(1, { instances: 3 }));
  roll(cluster, web(2), '0');
  outcome(cluster);
  cluster.write((state) => scaleJob(state, cluster.job('web'), 4));
  cluster.settle();

  expect(releases(cluster)).toBe('2 1 1 2');
});

test('a new timeLimit that its host never heard of is repeated by reconciliation', async () => {
  const cluster = await running(work({ instances: 1, timeLimit: '1h' }));
  const host = cluster.host('host-0');
  const limitMs = () => host.processes.get(cluster.task('work').id)?.timeLimitMs;
  host.ignores = ({ type }) => type === 'time-limit';
  run(cluster, work({ instances: 1, timeLimit: '2h' }));
  expect(limitMs()).toBe(HOUR);

  host.ignores = () => false;
  cluster.scheduler.reconcile('explicit');
  cluster.settle();
  expect(limitMs()).toBe(2 * HOUR);
});

test('a cron run takes a new priority, but not a new command', async () => {
  const nightly = work({ kind: 'cron', schedule: '@yearly', instances: 1 });
  const cluster = await running(nightly);
  cluster.write((state) => startRun(state, cluster.job('work')));
  cluster.settle();
  run(cluster, { ...nightly, priority: 3 }, { ...nightly, priority: 4, command: 'other' });

  expect(cluster.tasks('work')).toMatchObject([
    { status: 'RUNNING', config: { spec: { priority: 3, command: 'serve' } } },
  ]);
});

test.for(['0', undefined])(
  'stopping instances %s of a finished job changes nothing',
  async (some) => {
    const cluster = await running(work({ command: 'sleep 1; exit 0' }));
    cluster.advance(MINUTE);
    cluster.write((state) =>
      stopJob(state, cluster.job('work'), some ? parseRanges(some) : undefined),
    );

    expect(status(cluster, 'work')).toMatchObject({ state: 'finished', version: 1 });
  },
);

test('after a stop, running a batch job again runs only what was stopped', async () => {
  const cluster = await partlyDone();
  cluster.write((state) => stopJob(state, cluster.job('work')));
  cluster.settle();
  expect(status(cluster, 'work').counts).toMatchObject({ finished: 1, failed: 1, stopped: 1 });

  run(cluster, work());
  expect(cluster.runningInstances('work')).toEqual([2]);
});
