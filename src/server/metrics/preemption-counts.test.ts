import { expect, test, vi } from 'vitest';
import { service } from '../../../test/simulation/cluster.ts';
import { metered } from '../../../test/simulation/metered.ts';
import { MINUTE } from '../../model/clock.ts';

/** A full host, and a preferred task that needs the room of two others. */
async function contended() {
  const cluster = await metered();
  const env = { STOP_MS: '2000' };
  const low = cluster.deploy(service('low', { instances: 4, resources: { cpu: 1 }, env })).name;
  cluster.settle();
  const high = cluster.deploy(service('high', { tier: 'preferred', resources: { cpu: 2 } })).name;
  cluster.settle();
  return { cluster, low, high };
}

test('a preemption is counted in all, by class and by job, and its trials add no veto', async () => {
  const { cluster, low, high } = await contended();
  const vetoes = await cluster.vars(/^scheduling_veto/);
  expect(new Set(Object.values(await cluster.vars(/^preempt|^reservation/)))).toEqual(new Set([0]));

  cluster.until(() => cluster.tasks('low', 'PREEMPTING').length > 0);
  expect(await cluster.vars()).toMatchObject({
    ...vetoes,
    preemptor_task_processor_runs: 1,
    pending_task_processor_run_events: 1,
    preemptor_slot_search_attempts_for_prod: 1,
    preemptor_slot_search_successful_for_prod: 1,
    preemptor_slot_validation_successful: 1,
    preemptor_tasks_preempted_non_prod: 2,
    preemptor_tasks_preempted_prod: 0,
    [`preemption_slot_search_attempts_for_${high}`]: 1,
    [`preemptor_slot_validation_successful_for_${high}`]: 1,
    [`preemptor_task_preemptor_${high}`]: 2,
    [`preemptor_tasks_preempted_${low}`]: 2,
    reservation_cache_size: 1,
  });

  cluster.advance(MINUTE);
  expect(await cluster.vars(/^reservation/)).toMatchObject({
    reservation_cache_explicit_removals: 1,
    reservation_cache_expiration_removals: 0,
  });
});

test('an error in one search is counted, and the next search goes ahead', async () => {
  const { cluster } = await contended();
  vi.spyOn(cluster.state.ledger.shares, 'hasVictimsFor').mockImplementationOnce(() => {
    throw new Error('a bug');
  });
  cluster.advance(MINUTE);

  expect(await cluster.vars(/^errors_preemption/)).toEqual({ errors_preemption: 1 });
  expect(cluster.runningInstances('high')).toEqual([0]);
});
