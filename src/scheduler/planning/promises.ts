/**
 * Keeps the promise of a backfill hold against tasks that would outlast it. That happens only if a
 * time limit has been raised since, or a task was slow to start.
 */
import { type BackfillHold, PROMISE_MARGIN_MS } from '../../model/hold.ts';
import { stopBudgetMs } from '../../model/job.ts';
import { isOnHost, isStopping } from '../../model/status.ts';
import { tierRank } from '../../model/tiers.ts';
import type { Cluster } from '../cluster.ts';
import { NEVER } from '../work-loop.ts';
import { apply } from './apply.ts';

/** Such a task runs for as long as the promise allows, and is then preempted. Returns when the next is due. */
export function keepPromise(cluster: Cluster, hold: BackfillHold, nowMs: number): number {
  const { ledger, tables, settings } = cluster;
  const { awaited, byMs, config, key } = hold;
  let nextMs = NEVER;
  if (byMs === undefined || tables.holds.get(key) !== hold) return nextMs;
  for (const each of awaited) {
    const task = tables.tasks.get(each);
    if (!task || !isOnHost(task.status) || isStopping(task.status)) continue;
    if (ledger.estimates.endOf(task, nowMs).certainMs <= byMs) continue;
    const isHigher =
      tierRank(ledger.demandOfPlaced(task).tier) > tierRank(ledger.nextDemandOf(config).tier);
    if (isHigher || !settings.preemptionEnabled) {
      // The request takes a new hold, with a new promise.
      apply(cluster, { releases: config.spec.gang ? [...ledger.backfills.get(config)!] : [hold] });
      return NEVER;
    }
    const atMs = byMs - PROMISE_MARGIN_MS - stopBudgetMs(task.config.spec);
    if (atMs > nowMs) {
      nextMs = Math.min(nextMs, atMs);
      continue;
    }
    const by = tables.tasks.get(key)!.id;
    const message = `Preempting in favor of ${by} (it was promised a start that this task would have delayed)`;
    apply(cluster, { evictions: [{ task, cause: 'preemption', by, message }] });
  }
  return nextMs;
}
