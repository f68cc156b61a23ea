import { expect, test } from 'vitest';
import {
  batch,
  type Simulation,
  service,
  simulate,
  specOf,
} from '../../../test/simulation/cluster.ts';
import { checkMemoryIsDisk } from '../../../test/simulation/liveness.ts';
import { MINUTE } from '../../model/clock.ts';
import { rangesOf } from '../../model/ranges.ts';
import { applyJob, deleteJob, restartJob, scaleJob, stopJob } from '../controllers/changes.ts';
import { startRun } from '../controllers/cron-runs.ts';
import { planJobs } from '../explain/plan.ts';
import { explainJob } from '../explain/why.ts';

/** A role's half holds about 230 tasks. */
const SMALL = { memoryBytes: 400_000 };
const NO_MEMORY = /The server has no memory for www\/devel\/\w+: .* role www, whose share is/;
const TINY = { cpu: 0.001, ram: '1MiB', disk: '1MiB' };

const liveTasks = (cluster: Simulation, job?: string): number =>
  cluster.tasks(job).length - cluster.tasks(job, 'KILLED').length;

async function restartWith(cluster: Simulation, memoryBytes: number): Promise<void> {
  Object.assign(cluster.settings, { memoryBytes });
  await cluster.crash();
  cluster.settle();
}

test('jobs beyond a role’s share are refused, by plan too, and another role still has room', async () => {
  const cluster = await simulate({ hosts: 0, settings: SMALL });
  cluster.deploy(service('first', { instances: 150 }));
  const second = service('second', { instances: 150 });
  expect(() => cluster.deploy(second)).toThrow(NO_MEMORY);
  expect(() => planJobs(cluster.state, [specOf(second)], () => 0)).toThrow(NO_MEMORY);
  expect(() => cluster.change('first', scaleJob, 300)).toThrow(NO_MEMORY);
  cluster.deploy(service('other', { role: 'ads', instances: 100 }));

  cluster.change('first', stopJob);
  cluster.deploy(second);
  expect(() => cluster.change('first', restartJob)).toThrow(NO_MEMORY);
  cluster.settle();
  expect(cluster.tasks().length).toBe(250);
});

test('many small jobs count, and so does the text of every version that is kept', async () => {
  const cluster = await simulate({ hosts: 0, settings: SMALL });
  const version = (n: number) => service('large', { command: `${n}`.repeat(30_000) });
  for (const n of [1, 2, 3]) cluster.deploy(version(n));
  expect(() => cluster.deploy(version(4))).toThrow(NO_MEMORY);
  cluster.change('large', deleteJob);
  cluster.settle();
  expect(() => {
    for (let i = 0; i < 100; i++) cluster.deploy(service(`small${i}`));
  }).toThrow(NO_MEMORY);
  expect(cluster.state.tables.jobs.size).toBeGreaterThan(10);
});

test('a cron job is charged for its runs beforehand, and a batch job no longer once it is over', async () => {
  const cluster = await simulate({ settings: SMALL });
  const nightly = batch('nightly', {
    kind: 'cron',
    schedule: '@daily',
    instances: 150,
    resources: TINY,
  });
  cluster.deploy(batch('once', { instances: 150, resources: TINY }));
  expect(() => cluster.deploy(nightly)).toThrow(NO_MEMORY);
  cluster.advance(MINUTE);
  cluster.deploy(nightly);
  expect(() => cluster.change('once', restartJob)).toThrow(NO_MEMORY);
  cluster.change('nightly', startRun);
  cluster.settle();
  expect(cluster.runningInstances('nightly')).toHaveLength(150);
});

test('a system job that outgrows the share is held back, says why, and goes on once there is room', async () => {
  const cluster = await simulate({ settings: SMALL });
  cluster.deploy(service('filler', { instances: 200, resources: { cpu: 100 } }));
  cluster.deploy(service('logs', { kind: 'system' }));
  cluster.settle();
  for (let i = 1; i < 150; i++) cluster.addHost();
  cluster.advance(MINUTE);
  const running = cluster.runningInstances('logs').length;
  expect(running).toBeLessThan(150);
  expect(explainJob(cluster.state, cluster.job('logs')).groups).toMatchObject([
    {
      count: 150 - running,
      verdict: 'not-now',
      summary: expect.stringContaining("role www fill its share of the server's memory"),
    },
  ]);
  cluster.change('filler', scaleJob, 10);
  cluster.advance(MINUTE);
  expect(cluster.runningInstances('logs')).toHaveLength(150);
});

test('with less memory a server keeps what runs, puts waiting tasks back, and takes a delete', async () => {
  const cluster = await simulate();
  cluster.deploy(service('web', { instances: 2 }));
  cluster.deploy(service('flood', { instances: 800, resources: { cpu: 100 } }));
  cluster.deploy(service('next', { instances: 20, resources: { cpu: 100 } }));
  cluster.deploy(service('other', { role: 'ads', instances: 20, resources: { cpu: 100 } }));
  cluster.settle();
  await restartWith(cluster, SMALL.memoryBytes);
  checkMemoryIsDisk(cluster);
  expect(cluster.tasks().length).toBeLessThan(350);
  expect([cluster.launchCount('web'), liveTasks(cluster, 'other')]).toEqual([2, 20]);
  cluster.deploy(service('new', { role: 'ads' }));

  cluster.change('flood', deleteJob);
  cluster.settle();
  expect(cluster.state.indexes.job('www/devel/flood')).toBeUndefined();
  expect([liveTasks(cluster, 'next'), liveTasks(cluster, 'new')]).toEqual([20, 1]);
});

test('a role that asked for many times the server’s memory holds no other role back', async () => {
  const cluster = await simulate();
  cluster.deploy(batch('flood', { kind: 'cron', schedule: '@yearly', instances: 100_000 }));
  cluster.settle();
  await restartWith(cluster, SMALL.memoryBytes);
  cluster.deploy(service('other', { role: 'ads' }));
  cluster.settle();
  expect(cluster.runningInstances('other')).toEqual([0]);
});

test('an update that waited for a task which was put back goes on', async () => {
  const cluster = await simulate();
  const web = (cpu: number) => service('web', { resources: { cpu }, update: { surge: true } });
  cluster.deploy(web(3));
  cluster.deploy(service('flood', { instances: 800, resources: { cpu: 100 } }));
  cluster.settle();
  cluster.deploy(web(2));
  cluster.settle();
  expect(cluster.task('web').status).toBe('PENDING');
  await restartWith(cluster, SMALL.memoryBytes);
  cluster.addHost();
  cluster.advance(MINUTE);
  expect(cluster.state.tables.updates.all()).toMatchObject([{ status: 'ROLLED_FORWARD' }]);
});

test('ended tasks are pruned once they take too much memory, however young', async () => {
  const cluster = await simulate({ settings: SMALL });
  cluster.deploy(batch('once', { instances: 200, resources: TINY }));
  cluster.advance(MINUTE);
  expect(cluster.launchCount('once')).toBe(200);
  expect(cluster.tasks().length).toBeGreaterThan(50);
  expect(cluster.tasks().length).toBeLessThan(130);
});

test('a job cannot be cut into more ranges, or run more versions, than each step can afford', async () => {
  const cluster = await simulate({ hosts: 0 });
  const job = (n: number) => service('web', { instances: 50_000, command: `serve ${n}` });
  cluster.deploy(job(0));
  const odd = rangesOf(Array.from({ length: 25_000 }, (_, i) => 2 * i + 1));
  expect(() => cluster.change('web', stopJob, odd)).toThrow('over 20000 separate ranges');
  const canary = (n: number) =>
    cluster.write((state) => applyJob(state, specOf(job(n)), { only: rangesOf([n]) }));
  for (let n = 1; n < 50; n++) canary(n);
  expect(() => canary(50)).toThrow('over 50 versions at once');
});
