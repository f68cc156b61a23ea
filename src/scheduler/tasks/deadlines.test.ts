import { expect, test } from 'vitest';
import { service, simulate } from '../../../test/simulation/cluster.ts';
import { historyOf, running, statusesOf } from '../../../test/simulation/telling.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { enteredAtMs } from '../../model/task.ts';
import { stopJob } from '../controllers/changes.ts';
import { changeStatus } from './lifecycle.ts';

/** Reconciliation would repeat commands too. */
const settings = { reconcileInitialDelayMs: DAY };
const spentMs = (task, status) => task.event.atMs - enteredAtMs(task, status);

async function withLaunchesLost(job = service('web')) {
  const cluster = await simulate({ settings });
  cluster.host('host-0').ignores = ({ type }) => type === 'launch';
  cluster.deploy(job);
  cluster.settle();
  return cluster;
}

test('a lost launch is sent again, and starts the same task', async () => {
  const cluster = await withLaunchesLost();
  cluster.host('host-0').ignores = () => false;
  cluster.advance(16 * SECOND);

  expect(statusesOf(cluster, 'web')).toEqual(['RUNNING']);
  expect(cluster.observed('command-repeated')).toMatchObject([{ command: 'launch' }]);
});

test('a task that stays ASSIGNED is lost on time, even across a crash of the server', async () => {
  const cluster = await withLaunchesLost();
  cluster.advance(3 * MINUTE);
  await cluster.crash({ downMs: MINUTE });
  cluster.advance(2 * MINUTE);

  const [lost, next] = cluster.tasks('web');
  expect(lost.event).toMatchObject({ status: 'LOST', message: 'Task timed out' });
  expect(spentMs(lost, 'ASSIGNED')).toBe(5 * MINUTE);
  expect(cluster.commanded('kill')).toMatchObject([{ taskId: lost.id }]);
  expect(cluster.observed('task-timed-out')).toHaveLength(1);
  expect(next.lineage.ancestor).toBe(lost.id);
});

test('a deadline that passed while the server was down waits for the host to speak', async () => {
  const cluster = await running(service('web', { env: { START_MS: '60000' } }));
  await cluster.crash({ downMs: HOUR });
  cluster.advance(MINUTE);

  expect(statusesOf(cluster, 'web')).toEqual(['RUNNING']);
});

test('a task that never gets past STARTING is stopped and replaced', async () => {
  const cluster = await running(service('web', { env: { START_MS: String(DAY) } }), { settings });
  cluster.advance(16 * MINUTE);

  const [lost] = cluster.tasks('web');
  expect(statusesOf(cluster, 'web')).toEqual(['LOST', 'STARTING']);
  expect(spentMs(lost, 'STARTING')).toBe(15 * MINUTE);
  expect(cluster.runningInstances('web')).toEqual([0]);
});

test.each(['KILLING', 'PREEMPTING', 'RESTARTING', 'DRAINING'])(
  'the kill of a %s task is repeated, ever more slowly, until its grace and the timeout are over',
  async (status) => {
    const cluster = await running(service('web', { stop: { grace: '1m' } }), { settings });
    cluster.host('host-0').ignores = ({ type }) => type === 'kill';
    cluster.write((state) => changeStatus(state, cluster.task('web'), status));
    cluster.until(() => cluster.tasks('web', 'LOST').length > 0);

    const times = cluster.commanded('kill').map(({ atMs }) => atMs);
    const waits = times.slice(1).map((atMs, i) => atMs - times[i]);
    expect(waits[0]).toBe(15 * SECOND);
    expect(waits.length).toBeGreaterThan(2);
    expect(waits).toEqual(waits.toSorted((a, b) => a - b));
    expect(spentMs(cluster.tasks('web')[0], status)).toBe(6 * MINUTE);
  },
);

test('a task that timed out holds its room, and is killed, until its host confirms the end', async () => {
  const whole = { resources: { cpu: 4 } };
  const cluster = await running(service('old', whole), { settings });
  cluster.host('host-0').ignores = ({ type }) => type === 'kill';
  cluster.change('old', stopJob);
  cluster.deploy(service('new', whole));
  cluster.advance(HOUR);
  expect([cluster.task('old').status, cluster.task('new').status]).toEqual(['LOST', 'PENDING']);

  cluster.host('host-0').ignores = () => false;
  cluster.advance(16 * SECOND);
  expect(cluster.runningInstances('old')).toEqual([]);
  expect(cluster.task('new').status).toBe('RUNNING');
});

test('with atMostOne a timeout asks for a stop, and then waits for as long as that takes', async () => {
  const cluster = await withLaunchesLost(service('db', { atMostOne: true }));
  cluster.host('host-0').ignores = () => true;
  cluster.advance(5 * HOUR);
  expect(statusesOf(cluster, 'db')).toEqual(['RESTARTING']);

  cluster.host('host-0').ignores = () => false;
  cluster.advance(6 * MINUTE);
  expect(historyOf(cluster.tasks('db')[0])).toEqual([
    'PENDING',
    'ASSIGNED',
    'RESTARTING',
    'KILLED',
  ]);
  expect(cluster.runningInstances('db')).toEqual([0]);
});
