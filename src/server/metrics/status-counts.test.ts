import { expect, test } from 'vitest';
import { service } from '../../../test/simulation/cluster.ts';
import { metered } from '../../../test/simulation/metered.ts';
import { HOUR, MINUTE } from '../../model/clock.ts';
import { REASON_MEMORY } from '../../model/status.ts';
import { stopJob } from '../../scheduler/controllers/changes.ts';

async function withOneTask() {
  const cluster = await metered();
  cluster.deploy(service('web'));
  cluster.settle();
  const source = { host: 'host-0', acknowledge() {} };
  const send = (...updates) => cluster.scheduler.listener.statuses(source, updates);
  return { cluster, send, taskId: cluster.task('web').id };
}

test('updates are counted by reason, and by reason and result', async () => {
  const { cluster, send, taskId } = await withOneTask();
  const failed = { taskId, state: 'TASK_FAILED', reason: REASON_MEMORY };
  send({ ...failed, atMs: cluster.nowMs - 30 }, failed);
  send({ taskId: 'unknown', state: 'TASK_LOST' }, { taskId, state: 'TASK_CONFUSED' });

  expect(await cluster.vars(/^status_update_/)).toEqual({
    [`status_update_${REASON_MEMORY}_SUCCESS`]: 1,
    [`status_update_${REASON_MEMORY}_NOOP`]: 1,
  });
  expect(await cluster.vars()).toMatchObject({
    scheduler_status_update: 6,
    [`task_exit_${REASON_MEMORY}`]: 2,
    task_lost_SOURCE_AGENT: 1,
    scheduler_illegal_task_state_transitions: 1,
    status_updates_set_aside: 1,
    task_delivery_delay_SOURCE_AGENT_requests_events: 1,
    task_delivery_delay_SOURCE_AGENT_requests_micros_total: 30_000,
  });
  expect(await cluster.scrape()).toMatchObject({
    boreal_status_batch_size_sum: 5,
    boreal_commit_seconds_count: cluster.observed('commit').length,
  });
});

test('losses and delays are counted by their source', async () => {
  const { cluster, send, taskId } = await withOneTask();
  send({ taskId, state: 'TASK_LOST', source: 'SOURCE_MASTER', atMs: cluster.nowMs - 30 });
  expect(await cluster.vars()).toMatchObject({
    task_lost_SOURCE_AGENT: 0,
    task_lost_SOURCE_MASTER: 1,
    task_delivery_delay_SOURCE_MASTER_requests_micros_total: 30_000,
  });
});

test('the queue size is that of the moment of asking', async () => {
  const { cluster, send, taskId } = await withOneTask();
  send(...Array(3).fill({ taskId, state: 'TASK_RUNNING' }));
  const text = cluster.metrics.vars('text');

  cluster.settle();
  expect((await text).join('')).toContain('\nstatus_updates_queue_size 3\n');
  expect(await cluster.vars(/queue_size/)).toEqual({ status_updates_queue_size: 0 });
});

test('a host that invents reasons cannot make names without end', async () => {
  const { cluster, send, taskId } = await withOneTask();
  send(
    ...Array.from({ length: 100 }, (_, i) => ({ taskId, state: 'TASK_RUNNING', reason: `R${i}` })),
  );

  const exits = await cluster.vars(/^task_exit_/);
  expect(Object.keys(exits)).toHaveLength(65);
  expect(exits.task_exit_REASON_OTHER).toBe(38);
});

test('repeated kills, timeouts and reconciliations are counted', async () => {
  const { cluster } = await withOneTask();
  cluster.host('host-0').ignores = ({ type }) => type === 'kill';
  cluster.change('web', stopJob);
  cluster.advance(HOUR - MINUTE);

  const vars = await cluster.vars();
  expect(vars.task_kill_retries).toBeGreaterThan(1);
  expect(vars).toMatchObject({
    task_kill_retries: cluster.observed('command-repeated').length,
    timed_out_tasks: 1,
    reconciliation_explicit_runs: 1,
    reconciliation_implicit_runs: 1,
  });
});
