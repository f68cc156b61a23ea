import { expect, test } from 'vitest';
import { batch, service } from '../../../test/simulation/cluster.ts';
import { running, statusesOf } from '../../../test/simulation/telling.ts';
import { DAY, HOUR, MINUTE } from '../../model/clock.ts';
import { statusOf } from '../controllers/status.ts';

const instancesOf = (cluster, job) => cluster.tasks(job).map(({ instance }) => instance);

test('an ended task is kept for two days, and an active one for ever', async () => {
  const cluster = await running(batch('sum'));
  cluster.deploy(service('web'));
  cluster.advance(2 * DAY);
  expect(statusesOf(cluster, 'sum')).toEqual(['FINISHED']);

  cluster.advance(2 * MINUTE);
  expect(cluster.tasks()).toMatchObject([{ status: 'RUNNING' }]);
  expect(cluster.disk.tables.tasks.size).toBe(1);
  expect(cluster.observed('tasks-pruned')).toMatchObject([{ count: 1 }]);
});

test('a new server keeps for an hour even what is too old', async () => {
  const cluster = await running(batch('sum'));
  cluster.advance(MINUTE);
  await cluster.crash({ downMs: 3 * DAY });
  cluster.advance(HOUR - MINUTE);
  expect(cluster.tasks()).toHaveLength(1);

  cluster.advance(2 * MINUTE);
  expect(cluster.tasks()).toEqual([]);
});

test('a burst beyond the limit of its job goes after an hour, oldest first, with no new end to prompt it', async () => {
  const job = batch('many', { instances: 5, resources: { cpu: 4 } });
  const cluster = await running(batch('one'), { settings: { historyPerJob: 2 } });
  cluster.advance(2 * HOUR);
  cluster.deploy(job);
  cluster.advance(HOUR);
  expect(instancesOf(cluster, 'many')).toEqual([0, 1, 2, 3, 4]);

  cluster.advance(3 * MINUTE);
  expect(instancesOf(cluster, 'many')).toEqual([3, 4]);
  expect(instancesOf(cluster, 'one')).toEqual([0]);
});

test('a history larger than one sweep’s step is swept whole', async () => {
  const job = batch('many', {
    instances: 2500,
    resources: { cpu: 0.01, ram: '1MiB', disk: '1MiB' },
  });
  const cluster = await running(job);
  cluster.advance(HOUR + 5 * MINUTE);

  expect(cluster.launchCount('many')).toBe(2500);
  expect(cluster.tasks()).toHaveLength(100);
});

test('the limit for the whole cluster spares nothing for being young', async () => {
  const job = batch('many', { instances: 5, resources: { cpu: 4 } });
  const cluster = await running(job, { settings: { historyMaxTasks: 2 } });
  cluster.advance(MINUTE);

  expect(instancesOf(cluster, 'many')).toEqual([3, 4]);
});

test('a batch job keeps its result, and does not run again, once its tasks are forgotten', async () => {
  const job = batch('sum', { instances: 2, maxFailures: 2, command: 'sleep 60' });
  const cluster = await running(job);
  cluster.crashInstance('sum', 0);
  cluster.crashInstance('sum', 1);
  cluster.advance(MINUTE / 2);
  cluster.crashInstance('sum', 1);
  cluster.advance(3 * DAY);
  await cluster.crash();
  cluster.advance(HOUR);

  const stored = cluster.job('sum');
  expect(cluster.tasks()).toEqual([]);
  expect(cluster.launchCount('sum')).toBe(4);
  expect(statusOf(stored, cluster.state.indexes.entryOf(stored.config))).toMatchObject({
    state: 'failed',
    counts: { finished: 1, failed: 1 },
  });
});

test("one role's many tasks push none of another's out of history", async () => {
  const cluster = await running(batch('rare', { role: 'db' }), {
    settings: { historyMaxTasks: 5 },
  });
  cluster.advance(MINUTE);
  cluster.deploy(batch('many', { instances: 20, resources: { cpu: 0.1 } }));
  cluster.advance(10 * MINUTE);
  const roles = cluster.tasks().map(({ config }) => config.spec.role);
  expect(roles).toEqual(['db', 'www', 'www', 'www', 'www']);
});
