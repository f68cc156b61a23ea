import { describe, expect, test, vi } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { historyOf, report, running, statusesOf } from '../../../test/simulation/telling.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { REASON_MEMORY, REASON_RECONCILIATION } from '../../model/status.ts';

/** Batch tasks that run until the test says otherwise, and an update that finishes each. */
async function aboutToFinish(instances, settings = {}) {
  const cluster = await running(batch('job', { command: 'serve', instances }), { settings });
  cluster.observations.length = 0;
  const updates = cluster.tasks().map(({ id }) => ({ taskId: id, state: 'TASK_FINISHED' }));
  return { cluster, updates };
}
const batchSizes = (cluster) => cluster.observed('statuses-applied').map((o) => o.batch.length);
const onDisk = (cluster) =>
  [...cluster.disk.tables.tasks.keys()].map((key) => cluster.disk.row('tasks', key).status);

describe('the queue', () => {
  test('receiving only queues, and the length can be read', async () => {
    const { cluster, updates } = await aboutToFinish(2);
    report(cluster, updates);
    expect(cluster.scheduler.queuedStatuses()).toBe(2);
    expect(statusesOf(cluster, 'job')).toEqual(['RUNNING', 'RUNNING']);

    cluster.settle();
    expect(cluster.scheduler.queuedStatuses()).toBe(0);
    expect(statusesOf(cluster, 'job')).toEqual(['FINISHED', 'FINISHED']);
  });

  test('a lone update does not wait for a batch to fill', async () => {
    const { cluster, updates } = await aboutToFinish(1);
    report(cluster, updates);
    expect(cluster.until(() => cluster.task('job').status === 'FINISHED')).toBe(0);
  });

  test('a steady trickle is gathered, and none of it waits longer than the setting', async () => {
    const { cluster, updates } = await aboutToFinish(30, { statusGatherMs: 10 });
    cluster.advance(SECOND);
    for (const update of updates) {
      report(cluster, [update]);
      cluster.advance(1);
    }
    cluster.advance(10);

    expect(batchSizes(cluster)).toEqual([1, 1, 1, 1, 1, 5, 10, 10]);
    const waits = cluster.observed('statuses-applied').map(({ waitedMs }) => waitedMs);
    expect(Math.max(...waits)).toBeLessThanOrEqual(10);
  });

  test('what is queued is taken in batches of the set size, and acknowledged in order', async () => {
    const { cluster, updates } = await aboutToFinish(7, { statusBatchSize: 3 });
    const acknowledged = [report(cluster, updates.slice(0, 2)), report(cluster, updates.slice(2))];
    cluster.settle();

    expect(batchSizes(cluster)).toEqual([3, 3, 1]);
    expect(acknowledged.flat()).toEqual(updates);
  });

  test('a batch is one transaction', async () => {
    const { cluster, updates } = await aboutToFinish(3);
    const finished = [];
    cluster.state.tables.tasks.watch('applied', () => {
      finished.push(cluster.tasks('job', 'FINISHED').length);
    });
    report(cluster, updates);
    cluster.settle();

    expect(finished).toEqual([3, 3, 3]);
    expect(cluster.observed('commit')).toMatchObject([{ rows: 3 }]);
  });

  test('half full it asks for a pause, full it drops, and drained it asks for more', async () => {
    const { cluster, updates } = await aboutToFinish(5, { statusQueueSize: 4 });
    const resume = vi.spyOn(cluster.network, 'resume');
    const acknowledge = vi.fn();
    const answers = updates.map((update) =>
      cluster.scheduler.listener.statuses({ host: 'host-0', acknowledge }, [update]),
    );
    expect(answers).toEqual([true, true, false, false, false]);
    expect(cluster.scheduler.queuedStatuses()).toBe(4);
    expect(cluster.observed('statuses-dropped')).toMatchObject([{ count: 1 }]);

    cluster.settle();
    expect(acknowledge.mock.calls.flat()).toEqual(updates.slice(0, 4));
    expect(resume).toHaveBeenCalledOnce();
  });

  test('a flood through a tiny queue loses nothing', async () => {
    const job = batch('job', { instances: 100 });
    const cluster = await running(job, { hosts: 10, settings: { statusQueueSize: 4 } });
    cluster.advance(5 * MINUTE);

    expect(cluster.observed('statuses-dropped')).not.toEqual([]);
    expect(cluster.tasks('job', 'FINISHED')).toHaveLength(100);
    expect(cluster.launchCount('job')).toBe(100);
  });
});

describe('acknowledgement', () => {
  test('follows the commit, as do kills and counts', async () => {
    const { cluster, updates } = await aboutToFinish(1);
    const acknowledged = report(cluster, [...updates, { taskId: 'stray', state: 'TASK_RUNNING' }]);
    const seen = () => [acknowledged, cluster.commanded('kill'), batchSizes(cluster)];
    cluster.until(() => cluster.disk.isWriting);
    expect(cluster.task('job').status).toBe('FINISHED');
    expect(seen()).toEqual([[], [], []]);

    cluster.until(() => onDisk(cluster)[0] === 'FINISHED');
    expect(seen().map(({ length }) => length)).toEqual([2, 1, 1]);
  });

  test('is given whatever the result, which is counted with its reason', async () => {
    const {
      cluster,
      updates: [{ taskId }],
    } = await aboutToFinish(1);
    const updates = [
      { taskId, state: 'TASK_RUNNING', reason: REASON_RECONCILIATION },
      { taskId, state: 'TASK_STARTING' },
      { taskId, state: 'TASK_FAILED', reason: REASON_MEMORY },
      { taskId, state: 'TASK_RUNNING' },
      { taskId: 'unknown', state: 'TASK_FINISHED' },
    ];
    const acknowledged = report(cluster, updates);
    cluster.settle();

    expect(acknowledged).toEqual(updates);
    const [{ batch: applied }] = cluster.observed('statuses-applied');
    expect(applied.map(({ update, result }) => [update.reason, result])).toEqual([
      [REASON_RECONCILIATION, 'NOOP'],
      [undefined, 'ILLEGAL'],
      [REASON_MEMORY, 'SUCCESS'],
      [undefined, 'ILLEGAL_WITH_SIDE_EFFECTS'],
      [undefined, 'ILLEGAL'],
    ]);
    expect(cluster.task('job').outcome).toEqual({ reason: REASON_MEMORY });
  });

  test('that fails loses nothing, and the next batch goes on', async () => {
    const { cluster, updates } = await aboutToFinish(3, { statusBatchSize: 2 });
    const acknowledge = vi.fn().mockImplementationOnce(() => {
      throw new Error('broken pipe');
    });
    cluster.scheduler.listener.statuses({ host: 'host-0', acknowledge }, updates);
    cluster.settle();
    expect(onDisk(cluster)).toEqual(['FINISHED', 'FINISHED', 'FINISHED']);
    expect(acknowledge.mock.calls.flat()).toEqual([updates[0], updates[2]]);
    expect(cluster.observed('error')).toMatchObject([{ error: { message: 'broken pipe' } }]);

    const before = cluster.tasks();
    const again = report(cluster, updates);
    cluster.settle();
    expect(again).toEqual(updates);
    expect(cluster.tasks()).toEqual(before);
  });
});

describe('when things go wrong', () => {
  test.each([
    [{ taskId: ' ', state: 'TASK_RUNNING' }, 'the task id is blank'],
    [{ taskId: 'x', state: 'TASK_DANCING' }, '"TASK_DANCING" is not a task state'],
  ])('a bad update is set aside and counted, and the rest commit: %j', async (bad, cause) => {
    const { cluster, updates } = await aboutToFinish(2);
    const acknowledged = report(cluster, [updates[0], bad, updates[1]]);
    cluster.settle();

    expect(onDisk(cluster)).toEqual(['FINISHED', 'FINISHED']);
    expect(cluster.observed('status-set-aside')).toMatchObject([{ host: 'host-0', cause }]);
    expect(acknowledged).toHaveLength(3);
  });

  test('an update that fails half way is undone alone', async () => {
    const { cluster, updates } = await aboutToFinish(2);
    const before = cluster.task('job', 0);
    // The end is recorded before the replacement draws its id.
    vi.spyOn(cluster.state, 'random').mockImplementationOnce(() => {
      throw new Error('half way');
    });
    report(cluster, [{ ...updates[0], state: 'TASK_LOST' }, updates[1]]);
    cluster.settle();

    expect(cluster.task('job', 0)).toBe(before);
    expect(onDisk(cluster)).toEqual(['RUNNING', 'FINISHED']);
    expect(cluster.observed('status-set-aside')).toMatchObject([{ cause: 'half way' }]);
  });

  test('a commit that fails once is tried again, and only then acknowledged', async () => {
    const { cluster, updates } = await aboutToFinish(1);
    cluster.faults.failCommit = 1;
    const acknowledged = report(cluster, updates);
    cluster.advance(50);
    const repeated = report(cluster, updates);
    cluster.advance(200);
    expect([acknowledged, repeated]).toEqual([[], []]);

    cluster.faults.failCommit = 0;
    cluster.advance(SECOND);
    expect([acknowledged, repeated]).toEqual([updates, updates]);
    expect(onDisk(cluster)).toEqual(['FINISHED']);
  });

  test('a commit that keeps failing acknowledges nothing and stops the server; the next one is told', async () => {
    const { cluster } = await aboutToFinish(1);
    cluster.faults.failCommit = 1;
    cluster.crashInstance('job', 0, 3);
    cluster.advance(5 * SECOND);
    expect(String(cluster.failures)).toMatch(/The database cannot be written: disk I\/O error/);
    expect(cluster.host('host-0').unacknowledged.size).toBe(1);
    expect(batchSizes(cluster)).toEqual([]);

    cluster.faults.failCommit = 0;
    await cluster.start();
    cluster.settle();
    expect(cluster.task('job')).toMatchObject({ status: 'FAILED', outcome: { exitCode: 3 } });
  });

  test('an error outside any one update is fatal, and acknowledges nothing', async () => {
    const { cluster, updates } = await aboutToFinish(1);
    const fatal = new Error('fatal');
    vi.spyOn(cluster.state.store, 'transact').mockImplementationOnce(() => {
      throw fatal;
    });
    const acknowledged = report(cluster, updates);
    cluster.advance(MINUTE);

    expect(cluster.failures).toEqual([fatal]);
    expect(acknowledged).toEqual([]);
  });

  test('an orderly stop leaves the queue unacknowledged, and no timer behind', async () => {
    const { cluster, updates } = await aboutToFinish(2);
    const acknowledged = report(cluster, updates);
    cluster.scheduler.stop();
    cluster.advance(MINUTE);

    expect(acknowledged).toEqual([]);
    expect(onDisk(cluster)).toEqual(['RUNNING', 'RUNNING']);
    expect(cluster.failures).toEqual([]);
    expect(cluster.time.step()).toBe(false);
  });
});

describe('what an update may say', () => {
  test('a host speaks only for its own tasks', async () => {
    const cluster = await running(service('web', { constraints: { host: 'host-0' } }), {
      hosts: 2,
    });
    const task = cluster.task('web');
    const updates = ['TASK_FAILED', 'TASK_RUNNING'].map((state) => ({ taskId: task.id, state }));
    report(cluster, updates, 'host-1');
    cluster.settle();

    expect(cluster.task('web')).toBe(task);
    expect(cluster.commanded('kill')).toMatchObject([{ host: 'host-1', taskId: task.id }]);
  });

  test('readiness changes a running task without adding to its history, and survives a crash', async () => {
    const cluster = await running(service('web'));
    const { id: taskId, event } = cluster.task('web');
    for (const condition of [
      { ready: true },
      { ready: false, message: 'HTTP 503' },
      { ready: true },
    ]) {
      report(cluster, [{ taskId, state: 'TASK_RUNNING', ...condition }]);
      cluster.settle();
      await cluster.crash();
      expect(cluster.task('web').condition).toEqual(condition);
      expect(cluster.task('web').event).toEqual(event);
    }
  });

  test('a task is no longer ready once it is stopping, whatever its host still says', async () => {
    const cluster = await running(service('web', { env: { STOP_MS: '5000' } }));
    const ready = { taskId: cluster.task('web').id, state: 'TASK_RUNNING', ready: true };
    report(cluster, [ready]);
    cluster.settle();
    cluster.deploy(service('web'));
    cluster.settle();
    report(cluster, [ready]);
    cluster.settle();

    expect(cluster.task('web')).toMatchObject({ status: 'KILLING', condition: undefined });
  });

  test('a port that something else holds is left alone for a while', async () => {
    const cluster = await simulate({ hosts: [{ ports: { first: 20_000, last: 20_000 } }] });
    cluster.deploy(service('web', { ports: ['http'] }));
    cluster.settle();
    const ending = { state: 'TASK_DROPPED', takenPorts: [20_000] };
    cluster.host('host-0').end(cluster.task('web').id, ending);
    cluster.advance(59 * SECOND);
    expect(statusesOf(cluster, 'web')).toEqual(['LOST', 'PENDING']);

    cluster.advance(20 * SECOND);
    expect(cluster.task('web')).toMatchObject({ status: 'RUNNING', ports: [20_000] });
  });

  test('pitfall 14: the next try takes another port, and is no failure', async () => {
    const cluster = await simulate({ hosts: [{ ports: { first: 20_000, last: 20_001 } }] });
    cluster.deploy(batch('web', { ports: ['http'], command: 'serve' }));
    cluster.settle();
    const { id, ports: taken } = cluster.task('web');
    cluster.host('host-0').end(id, { state: 'TASK_DROPPED', takenPorts: taken });
    cluster.settle();

    expect(cluster.task('web')).toMatchObject({ status: 'RUNNING', lineage: { failures: 0 } });
    expect(cluster.task('web').ports).not.toEqual(taken);
  });

  test('repeated and late reports change nothing', async () => {
    const cluster = await running(batch('sum', { command: 'sleep 1; exit 3' }));
    cluster.advance(MINUTE);
    const task = cluster.task('sum');
    const states = ['TASK_STARTING', 'TASK_RUNNING', 'TASK_FAILED', 'TASK_LOST'];
    report(
      cluster,
      states.map((state) => ({ taskId: task.id, state, exitCode: 9 })),
    );
    cluster.advance(HOUR);

    expect(cluster.tasks()).toEqual([task]);
    expect(historyOf(task).at(-1)).toBe('FAILED');
  });
});
