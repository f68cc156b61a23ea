import { describe, expect, test } from 'vitest';
import cases from '../../test/cases/transitions.json' with { type: 'json' };
import { batch, service, simulate } from '../../test/simulation/cluster.ts';
import { plant } from '../../test/simulation/stories.ts';
import { historyOf, report, running, statusesOf } from '../../test/simulation/telling.ts';
import { STATUSES } from './status.ts';
import { NO_LINEAGE } from './task.ts';
import { stopJob } from '../scheduler/controllers/changes.ts';
import { changeStatus } from '../scheduler/tasks/lifecycle.ts';
import { transition } from './transitions.ts';

/** Where the cases record a weakness of Aurora's, what Boreal does instead. */
const BETTER = {
  'ASSIGNED PARTITIONED': { result: 'SUCCESS', state: 'PARTITIONED', recorded: ['PARTITIONED'] },
  'PARTITIONED KILLING': { kill: true },
  'PARTITIONED FINISHED': { reschedule: 'ifService' },
  'PARTITIONED KILLED': {
    result: 'SUCCESS',
    state: 'KILLED',
    recorded: ['KILLED'],
    reschedule: 'always',
  },
};
const table = cases.table.map((row) => ({ ...row, ...BETTER[`${row.from} ${row.to}`] }));

/** Each rule of rescheduling replaces a different set of these. */
const JOBS = [service('web'), batch('retried', { maxFailures: 2 }), batch('once')];
const REPLACED = {
  never: [],
  ifService: ['web'],
  ifFailuresAllow: ['web', 'retried'],
  always: ['web', 'retried', 'once'],
};

async function withTasksIn(status, settings = {}) {
  const cluster = await simulate({ settings });
  cluster.host('host-0').ignores = () => true;
  const host = ['INIT', 'THROTTLED', 'PENDING'].includes(status) ? undefined : 'host-0';
  for (const job of JOBS) {
    plant(cluster, job, [{ status, host }]);
    // Only a task that is no longer wanted is KILLING.
    if (status === 'KILLING') cluster.change(job.name, stopJob);
  }
  return cluster;
}

test('the states are Aurora’s, and only its weaknesses are departed from', () => {
  expect(STATUSES).toEqual(cases.states);
  const weak = cases.table.filter((row) => row.weakness).map(({ from, to }) => `${from} ${to}`);
  expect(weak).toEqual(Object.keys(BETTER));
});

describe('the table', () => {
  const stored = table.filter(({ from }) => from !== 'DELETED');

  test.each(stored.filter(({ to }) => to !== 'DELETED'))('$from to $to', async (row) => {
    const cluster = await withTasksIn(row.from);
    const tasks = cluster.tasks();
    const placement = row.from === 'PENDING' ? { host: 'host-0', ports: [], gpus: [] } : undefined;
    for (const task of tasks) {
      const result = cluster.write((state) => changeStatus(state, task, row.to, { placement }));
      const after = cluster.state.indexes.task(task.id);
      expect(result).toBe(row.result);
      expect(after?.status ?? 'DELETED').toBe(row.state);
      expect(after ? historyOf(after).slice(1) : []).toEqual(row.recorded);
      expect(after?.lineage.failures ?? 0).toBe(row.countFailure ? 1 : 0);
    }
    const successors = cluster.tasks().filter((task) => task.lineage.ancestor);
    expect(successors.map(({ config }) => config.spec.name)).toEqual(REPLACED[row.reschedule]);
    cluster.settle();
    const killed = cluster.commanded('kill').map(({ taskId }) => taskId);
    expect(killed).toEqual(row.kill ? tasks.map(({ id }) => id) : []);
  });

  test.each(table.filter(({ from, to }) => from === 'DELETED' && to !== 'DELETED'))(
    'an unknown task to $to',
    ({ to, result, kill }) => {
      expect(transition(undefined, to)).toEqual(kill ? { result, kill } : { result });
    },
  );

  // Deleting is no request here: pruning does it. It spares KILLING, which still holds room.
  test.each(stored.filter(({ to }) => to === 'DELETED'))('$from to deletion', async (row) => {
    const cluster = await withTasksIn(row.from, { historyMaxTasks: 0 });
    cluster.settle();
    const isDeleted = row.state === 'DELETED' && row.from !== 'KILLING';
    expect(cluster.tasks()).toHaveLength(isDeleted ? 0 : JOBS.length);
  });
});

test.each(cases.failureLimit)(
  'service: $service, limit $maxFailures, after $failuresBefore failures',
  async ({ service: isService, maxFailures, failuresBefore: failures, rescheduled }) => {
    const cluster = await running((isService ? service : batch)('job', { maxFailures }));
    const task = { ...cluster.task('job'), lineage: { ...NO_LINEAGE, failures } };
    cluster.write(({ tables }) => tables.tasks.put(task));
    cluster.crashInstance('job', 0);
    cluster.settle();

    const counts = cluster.tasks('job').map(({ lineage }) => lineage.failures);
    expect(counts).toEqual(rescheduled ? [failures + 1, failures + 1] : [failures + 1]);
  },
);

test.each(Object.entries(cases.reportedStates).filter(([state]) => state !== 'TASK_KILLING'))(
  '%s is %s',
  async (state, status) => {
    const cluster = await withTasksIn('ASSIGNED');
    report(cluster, [{ taskId: cluster.task('web').id, state }]);
    cluster.until(() => cluster.observed('statuses-applied').length > 0);
    expect(cluster.tasks('web')[0].event.status).toBe(status);
  },
);

test('TASK_KILLING is no end, so no replacement overlaps the process', async () => {
  const cluster = await running(service('web'));
  const acknowledged = report(cluster, [{ taskId: cluster.task('web').id, state: 'TASK_KILLING' }]);
  cluster.settle();

  expect(acknowledged).toHaveLength(1);
  expect(statusesOf(cluster, 'web')).toEqual(['RUNNING']);
});

test.each(cases.messages)('$reason with $message is recorded as $recorded', async (row) => {
  const cluster = await running(batch('job'));
  const said = { reason: row.reason ?? undefined, message: row.message ?? undefined };
  cluster.host('host-0').end(cluster.task('job').id, { state: 'TASK_FAILED', ...said });
  cluster.settle();

  const { status, message = null } = cluster.task('job').event;
  expect([status, message]).toEqual(['FAILED', row.recorded]);
});
