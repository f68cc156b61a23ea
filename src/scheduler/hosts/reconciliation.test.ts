import { expect, test } from 'vitest';
import { service } from '../../../test/simulation/cluster.ts';
import { running, statusesOf } from '../../../test/simulation/telling.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { START_MS } from '../../server/simulator/time.ts';

/** As seconds since the start, and how many tasks were named. */
const questions = (cluster) =>
  cluster
    .commanded('reconcile')
    .map(({ atMs, taskIds }) => [Math.round((atMs - START_MS) / SECOND), taskIds.length]);

test('explicit runs begin after a minute, implicit ones half an hour later, and both are hourly', async () => {
  const cluster = await running(service('web', { instances: 3 }));
  const before = cluster.tasks();
  cluster.advance(2 * HOUR);

  expect(questions(cluster)).toEqual([
    [60, 3],
    [1860, 0],
    [3660, 3],
    [5460, 0],
  ]);
  expect(cluster.tasks()).toEqual(before);
});

test('an operator can start a run, in batches of a chosen size, five seconds apart', async () => {
  const cluster = await running(service('web', { instances: 5 }));
  cluster.scheduler.reconcile('explicit', 2);
  cluster.advance(30 * SECOND);
  cluster.scheduler.reconcile('implicit');
  cluster.settle();

  expect(questions(cluster)).toEqual([
    [0, 2],
    [5, 2],
    [10, 1],
    [30, 0],
  ]);
});

test('an explicit run finds a task that its host does not have', async () => {
  const cluster = await running(service('web'));
  const host = cluster.host('host-0');
  host.end(cluster.task('web').id, { state: 'TASK_LOST' });
  host.unacknowledged.clear();
  cluster.faults.loseMessage = 1;
  cluster.advance(30 * SECOND);
  cluster.faults.loseMessage = 0;
  expect(statusesOf(cluster, 'web')).toEqual(['RUNNING']);

  cluster.advance(MINUTE);
  expect(statusesOf(cluster, 'web')).toEqual(['LOST', 'RUNNING']);
});

test('an implicit run finds and stops a process that no task accounts for', async () => {
  const cluster = await running(service('web'));
  const host = cluster.host('host-0');
  cluster.faults.loseMessage = 1;
  host.obey({ type: 'launch', task: { ...cluster.task('web'), id: 'stray' }, revocable: false });
  host.unacknowledged.clear();
  cluster.settle();
  cluster.faults.loseMessage = 0;
  cluster.advance(30 * MINUTE);
  expect(cluster.runningInstances('web')).toEqual([0, 0]);

  cluster.advance(2 * MINUTE);
  expect([...host.processes.keys()]).toEqual([cluster.task('web').id]);
});
