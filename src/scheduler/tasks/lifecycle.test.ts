import { describe, expect, test } from 'vitest';
import { batch, service } from '../../../test/simulation/cluster.ts';
import { historyOf, running, statusesOf } from '../../../test/simulation/telling.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { enteredAtMs } from '../../model/task.ts';
import { restartJob, stopJob } from '../controllers/changes.ts';
import { changeStatus, createTask } from './lifecycle.ts';

test('an id names the job and the instance, in characters that are safe anywhere', async () => {
  const cluster = await running(service('web.api', { environment: 'prod', instances: 4 }));
  expect(cluster.task('web.api', 3).id).toMatch(
    /^www-prod-web-api-3-[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/,
  );
});

test('an instance cannot be given a second active task', async () => {
  const cluster = await running(service('web'));
  expect(() => cluster.write((state) => createTask(state, cluster.job('web').config, 0))).toThrow(
    'Instance ID collision detected.',
  );
});

test('changes are announced in the order in which they were recorded, once durable', async () => {
  const cluster = await running(service('web', { partition: { reschedule: false } }));
  cluster.cutOff('host-0');
  cluster.advance(2 * MINUTE);
  const announced = [];
  cluster.state.tables.tasks.watch('durable', (_, after) => announced.push(after.status));

  cluster.write((state) => changeStatus(state, cluster.task('web'), 'RESTARTING'));
  expect(announced).toEqual([]);
  cluster.settle();

  expect(announced).toEqual(['RESTARTING', 'LOST', 'PENDING']);
  expect(cluster.tasks('web')[0].event.message).toBe(
    'Action performed on partitioned task, marking as LOST.',
  );
});

describe('rescheduling', () => {
  test('a replacement is a new task of the same instance, which knows its ancestor', async () => {
    const cluster = await running(service('web', { instances: 2 }));
    cluster.advance(HOUR);
    const old = cluster.task('web', 1);
    cluster.crashInstance('web', 1);
    cluster.settle();

    const next = cluster.task('web', 1);
    expect(next.id).not.toBe(old.id);
    expect(next.config).toBe(old.config);
    expect(next.lineage).toEqual({ ancestor: old.id, failures: 1, penaltyMs: 0 });
    expect(historyOf(next)).toEqual(['PENDING', 'ASSIGNED', 'STARTING', 'RUNNING']);
    expect(next.event.previous.previous.previous.message).toBe('Rescheduled');
  });

  test('a limit of three gives three attempts, each with its exit code', async () => {
    const cluster = await running(batch('sum', { command: 'sleep 1; exit 3', maxFailures: 3 }));
    cluster.advance(HOUR);

    expect(statusesOf(cluster, 'sum')).toEqual(['FAILED', 'FAILED', 'FAILED']);
    expect(cluster.tasks('sum').map(({ outcome }) => outcome.exitCode)).toEqual([3, 3, 3]);
  });

  test('a batch task that is lost is run again, and uses up no attempt', async () => {
    const cluster = await running(batch('sum'));
    cluster.host('host-0').reboot();
    cluster.advance(MINUTE);

    expect(statusesOf(cluster, 'sum')).toEqual(['LOST', 'FINISHED']);
    expect(cluster.task('sum').lineage.failures).toBe(0);
  });

  test('an instance that is started again while it stops waits for the old process', async () => {
    const cluster = await running(service('web', { env: { STOP_MS: '5000' } }));
    cluster.change('web', stopJob);
    cluster.settle();
    cluster.change('web', restartJob);
    cluster.advance(4 * SECOND);
    expect(statusesOf(cluster, 'web')).toEqual(['KILLING']);

    cluster.advance(2 * SECOND);
    expect(statusesOf(cluster, 'web')).toEqual(['KILLED', 'RUNNING']);
  });
});

describe('flapping', () => {
  const settings = { flappingPenalty: { initialMs: 30 * SECOND, maxMs: 5 * MINUTE } };

  async function throttled() {
    const cluster = await running(service('web'), { settings });
    cluster.crashInstance('web', 0);
    cluster.settle();
    expect(cluster.task('web').status).toBe('THROTTLED');
    return cluster;
  }

  test('each early exit waits longer, up to the limit, and exactly as long as announced', async () => {
    const job = service('web', { command: 'sleep 10; exit 1' });
    const cluster = await running(job, { settings });
    cluster.until(() => cluster.launchCount('web') === 14);

    let previousMs = 30 * SECOND;
    for (const task of cluster.tasks('web').slice(1)) {
      const waitedMs = enteredAtMs(task, 'PENDING') - enteredAtMs(task, 'THROTTLED');
      expect(waitedMs).toBeGreaterThanOrEqual(previousMs);
      expect(waitedMs).toBeLessThanOrEqual(Math.min(2 * previousMs, 5 * MINUTE));
      expect(cluster.disk.row('tasks', task.key).events[0][2]).toBe(
        `Rescheduled, penalized for ${waitedMs} ms for flapping`,
      );
      previousMs = waitedMs;
    }
    expect(previousMs).toBe(5 * MINUTE);
  });

  test('a crash of the server neither lengthens nor shortens a penalty', async () => {
    const cluster = await throttled();
    const { dueAtMs } = cluster.task('web');
    await cluster.crash({ downMs: 20 * SECOND });
    cluster.advance(MINUTE);

    expect(enteredAtMs(cluster.task('web'), 'PENDING')).toBe(dueAtMs);
  });

  test('a long run wipes the slate', async () => {
    const cluster = await throttled();
    cluster.advance(7 * MINUTE);
    cluster.crashInstance('web', 0);
    cluster.settle();

    expect(cluster.task('web')).toMatchObject({ status: 'RUNNING', lineage: { penaltyMs: 0 } });
  });

  test.each(['PREEMPTING', 'RESTARTING', 'DRAINING'])(
    'a young task that fails while %s is not penalised',
    async (status) => {
      const cluster = await running(service('web', { env: { STOP_MS: '5000' } }), { settings });
      cluster.write((state) => changeStatus(state, cluster.task('web'), status));
      cluster.settle();
      cluster.crashInstance('web', 0);
      cluster.settle();

      expect(statusesOf(cluster, 'web')).toEqual(['FAILED', 'RUNNING']);
    },
  );

  test('nor is one whose host is lost', async () => {
    const cluster = await running(service('web'), { settings, hosts: 2 });
    cluster.cutOff(cluster.task('web').host);
    cluster.advance(MINUTE + SECOND);

    expect(statusesOf(cluster, 'web')).toEqual(['LOST', 'RUNNING']);
  });

  test('a restart cuts a penalty short, and a stop deletes the waiting task', async () => {
    const [restarted, stopped] = [await throttled(), await throttled()];
    restarted.change('web', restartJob);
    restarted.settle();
    stopped.change('web', stopJob);
    stopped.advance(10 * MINUTE);

    expect(statusesOf(restarted, 'web')).toEqual(['FAILED', 'RUNNING']);
    expect(statusesOf(stopped, 'web')).toEqual(['FAILED']);
  });
});
