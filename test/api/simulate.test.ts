/** `boreal simulate`, with a real server, simulated hosts and the simulator's own process. */
import { execFileSync } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { collect } from '../../src/cli/iterate.ts';
import { NO_RESOURCES } from '../../src/model/resources.ts';
import { question } from '../../src/protocol/simulation.ts';
import { DEFAULT_SETTINGS } from '../../src/scheduler/settings.ts';
import {
  DEFAULT_SIMULATION_LIMITS,
  SimulatorProcesses,
} from '../../src/server/simulator/processes.ts';
import { callersOf } from '../support/access.ts';
import { eventually, killNow, startCluster, workspace } from '../support/cluster.ts';
import { hosts, job, refused, said } from '../support/commands.ts';

const sized = (name, cpu, instances, fields) =>
  job(name, { command: 'serve', resources: { cpu }, instances, ...fields });

test('a drain has the outcome that was predicted for it', async () => {
  const config = { unlimitedQuota: true, tiers: { gold: { preemptible: false } } };
  const serverArgs = ['--preemption-delay', '0s'];
  const cluster = await startCluster({ agentArgs: false, config, serverArgs });
  const { client, boreal, json } = cluster;
  await cluster.simulate(hosts(4, 4));
  const running = () => cluster.tasks({ status: ['RUNNING'] });
  // s0 has one of each but the last, and the other hosts have too little room for web.
  let count = 0;
  for (const each of [
    sized('web', 1.5, 4, { tier: 'gold', sla: { count: 3 } }),
    sized('db', 0.25, 1, { sticky: true, constraints: { host: 's0' } }),
    sized('small', 0.25, 4, { tier: 'gold' }),
    sized('filler', 1.5, 2, { kind: 'batch', constraints: { host: 's1,s2' } }),
    sized('precious', 1.5, 1, { kind: 'batch', priority: 5, constraints: { host: 's3' } }),
  ]) {
    await client.putJob(each);
    count += each.instances;
    await eventually(async () => expect(await running()).toHaveLength(count));
  }
  const places = (tasks) =>
    Object.fromEntries(tasks.map((task) => [`${task.job}/${task.instance}`, task.host]));
  const before = await running();

  const predicted = await json('host', 'drain', 's0', '--dry-run');
  expect(await running()).toEqual(before);
  expect((await client.host('s0')).mode).toBe('NONE');
  expect(predicted.totals).toMatchObject({ moved: 2, preempted: 1, newlyWaiting: 2, stuck: 0 });

  expect(await boreal('host', 'drain', 's0')).toMatchObject({ code: 0 });
  const expected = places(before);
  for (const { job: name, instance, to } of predicted.departures)
    expected[`${name}/${instance}`] = to ?? null;
  await eventually(async () =>
    expect(places(await cluster.tasks({ status: ['RUNNING', 'PENDING'] }))).toEqual(expected),
  );
  const preempted = (await cluster.tasks()).filter(({ events }) =>
    events.some(({ status }) => status === 'PREEMPTING'),
  );
  expect(preempted).toMatchObject(
    predicted.departures
      .filter(({ cause }) => cause === 'preemption')
      .map(({ job: name, instance, from }) => ({ job: name, instance, host: from })),
  );
  expect(predicted.waiting).toHaveLength(2);
  for (const { job: name, reason } of predicted.waiting)
    expect((await client.why(name)).groups).toMatchObject([{ summary: reason }]);
});

test('a reader may ask, and a backup gives the same answer with no server', async () => {
  const cluster = await startCluster({ agentArgs: false });
  const { client, boreal, json, file } = cluster;
  const { holder, call } = callersOf(cluster);
  await cluster.simulate(hosts(4, 4));
  await client.putJob(sized('web', 1, 4, { sla: { count: 3 } }));
  await eventually(async () => expect((await client.cluster()).tasks.RUNNING).toBe(4));
  const reader = await holder('viewer', 'read');
  const { path } = await client.createBackup();
  const audit = await collect(client.audit());

  const live = await reader.client.simulate({ fail: ['rack=r0'], fit: { job: 'web' } });
  expect(live).toMatchObject({ brokenSlas: [{ lowest: 2 }], fit: { count: 4 } });
  const plain = await call(reader.token, 'POST /v1/simulate', { fail: ['s9'] });
  expect(plain.status).toBe(404);
  expect(await boreal('simulate', '--fail', 'rack=r9')).toMatchObject(refused('are r0, r1'));
  const typo = file(job('api', { tier: 'prefered' }));
  expect(await boreal('simulate', '--submit', typo)).toMatchObject(refused(/yaml:1: tier/));
  expect(await collect(client.audit())).toEqual(audit);

  await killNow(cluster.server);
  const stored = await json('simulate', '--backup', path, '--fail', 'rack=r0', '--fit', 'web');
  const { departures, totals, fit, after } = live;
  expect(stored).toMatchObject({ source: 'backup', departures, totals, fit, after });
});

test('host and job files need no server, and every question combines', async () => {
  const { boreal, file } = workspace();
  const files = ['--hosts', file(hosts(4, 4)), '--jobs', file(sized('web', 1, 4))];
  const everything = {
    '--fail': 's0',
    '--drain': 's1',
    '--add': file([{ name: 'extra', resources: { cpu: 4, ram: '8GiB' } }]),
    '--add-like': 's2=2',
    '--policy': 'pack',
    '--quota': 'www:cpu=3,ram=9GiB,disk=9GiB',
    '--submit': file(sized('api', 2, 1, { tier: 'preferred' })),
    '--fit': file(sized('probe', 1, 1, { tier: 'preferred' })),
  };
  const part = file(job('part', { image: 'app:1', resources: { gpu: 0.5 } }));
  const onKubernetes = [...files.slice(0, 2), '--driver', 'kubernetes', '--jobs'];
  const [bare, onMesos, image, objected, untiered, all, wrong, damaged] = await Promise.all([
    boreal('simulate', ...files),
    boreal('simulate', ...files, '--driver', 'mesos', '--fit', 'web'),
    boreal('simulate', ...onKubernetes, file(job('app', { image: 'app:1' }))),
    boreal('simulate', ...onKubernetes, part, '--fewest-hosts'),
    boreal('simulate', ...files, '--submit', file(job('rich', { tier: 'gold' }))),
    boreal('simulate', ...files, '--fewest-hosts', ...Object.entries(everything).flat()),
    boreal('simulate', ...files, '--quota', 'www:cpus=3'),
    boreal('simulate', '--backup', file('no backup')),
  ]);
  expect(bare).toMatchObject(said(0, '4 tasks start; none is left waiting'));
  expect(onMesos).toMatchObject(said(0, '8 more of www/devel/web fit'));
  expect(image).toMatchObject(said(0, '1 task starts'));
  expect(objected).toMatchObject(refused(/yaml:1: resources.gpu: Kubernetes gives only whole/));
  expect(untiered).toMatchObject(refused(/'gold'.*\n.*--config/));
  for (const text of [
    '2 tasks move, 1 task starts',
    's1 is empty after',
    '14 more of www/devel/probe fit',
    'quota allows only 1',
    '2 hosts would hold the work',
  ])
    expect(all).toMatchObject(said(0, text));
  expect(wrong).toMatchObject({ code: 2, stderr: expect.stringContaining('did you mean cpu?') });
  expect(damaged).toMatchObject(refused('Cannot read the backup'));
});

test("a driver's settings are refused without that driver, as the server refuses them", async () => {
  const { boreal, file } = workspace();
  const config = file({ mesos: { masters: ['http://127.0.0.1:5050'] } });
  expect(await boreal('simulate', '--hosts', file(hosts(1, 4)), '--config', config)).toMatchObject(
    refused('give --driver mesos'),
  );
});

test('--all cuts no list short, and what an answer has no room for is counted', async () => {
  const { boreal, file } = workspace();
  const specks = job('specks', {
    instances: 10_005,
    resources: { cpu: 0.002, ram: '1MiB', disk: '1MiB' },
  });
  const giants = Array.from({ length: 203 }, (_, i) => sized(`giant${i}`, 9, 1));
  const files = ['--hosts', file(hosts(6, 4)), '--jobs', file([specks, ...giants])];
  const { stdout } = await boreal('simulate', ...files, '--all');
  expect(stdout).toMatch(/specks +10,000 +(s\d, ){4}s\d and s\d\n +… and 5 more tasks/);
  expect(stdout).toContain('… and 3 more tasks');
});

const simulatorWith = (limits) =>
  new SimulatorProcesses(
    { ...DEFAULT_SIMULATION_LIMITS, ...limits },
    pathToFileURL('dist/simulator-worker.js'),
  );
const origin = { source: 'files', hosts: [], jobs: [] };
const setup = { origin, settings: DEFAULT_SETTINGS, overhead: NO_RESOURCES };
const empty = async () => ({ setup, pieces: [] });
const VAST = question.parse({ jobs: [job('vast', { instances: 1_000_000 })] });

/** Its rows never come, so it ends only if it is ended. */
const endless = async () => ({
  setup,
  pieces: { [Symbol.asyncIterator]: () => ({ next: () => new Promise(() => {}) }) },
});

function workers() {
  const all = execFileSync('ps', ['-A', '-o', 'ppid=,args='], { encoding: 'utf8' });
  return all.match(new RegExp(`^ *${process.pid} .*simulator-worker`, 'gm'))?.length ?? 0;
}

test('a simulation is ended at its limit of time, or of memory', async () => {
  await expect(simulatorWith({ timeLimitMs: 50 }).run(endless, VAST, {})).rejects.toThrow(
    'needs more than 50ms; ask less at once, or raise simulations.timeLimit',
  );
  await expect(simulatorWith({ memoryMiB: 32 }).run(empty, VAST, {})).rejects.toThrow(
    'needs more than 32MiB',
  );
  expect(workers()).toBe(0);
});

test('questions wait their turn in a short line, and one that is called off makes way', async () => {
  const simulator = simulatorWith({ maxRunning: 1 });
  const asked = question.parse({});
  const leaving = new AbortController();
  const { signal } = leaving;
  const first = simulator.run(endless, asked, { signal });
  await eventually(() => expect(workers()).toBe(1));
  const stages = [];
  const next = simulator.run(empty, asked, { onProgress: ({ stage }) => stages.push(stage) });
  const impatient = new AbortController();
  const brief = simulator.run(endless, asked, { signal: impatient.signal });
  const rest = Array.from({ length: 6 }, () => simulator.run(endless, asked, { signal }));
  await expect(simulator.run(empty, asked, {})).rejects.toMatchObject({ code: 'too-many' });
  impatient.abort();
  await expect(brief).rejects.toThrow('called off');
  const abandoned = Promise.allSettled([first, ...rest, simulator.run(endless, asked, { signal })]);
  expect(stages).toEqual(['waiting for its turn']);
  expect(workers()).toBe(1);

  leaving.abort();
  expect(await next).toMatchObject({ harmless: true });
  for (const { reason } of await abandoned) expect(reason.message).toContain('called off');
  expect(workers()).toBe(0);
});

test('a long run reports its progress', async () => {
  const leaving = new AbortController();
  const reports = [];
  // Rows without end, so that it is long on any machine.
  async function* pieces() {
    for (let key = 1; ; key++) {
      const data = [JSON.stringify({ role: `r${key}`, limit: NO_RESOURCES })];
      yield { table: 'quotas', rows: { keys: [key], data } };
    }
  }
  const run = simulatorWith({}).run(async () => ({ setup, pieces: pieces() }), VAST, {
    signal: leaving.signal,
    onProgress: (progress) => reports.push(progress) === 2 && leaving.abort(),
  });
  await expect(run).rejects.toThrow('called off');
  expect(reports[1].done).toBeGreaterThan(reports[0].done);
});
