/**
 * Tasks that go back to where their instance was. One that an update replaces tries its old host
 * once, before anything else can take the room. One of a sticky job waits for its host, and may
 * preempt there; it belongs to no group, so the placer and the preemptor never see it.
 */
import { updateSettingsOf } from '../../model/policy.ts';
import type { Task } from '../../model/task.ts';
import { Agenda } from '../agenda.ts';
import type { Cluster } from '../cluster.ts';
import { Budgets } from './budgets.ts';
import { Claims } from './claim.ts';
import { slotOn } from './slot.ts';
import { type Activity, NEVER } from '../work-loop.ts';
import { assign } from './fit.ts';
import { fitsOn } from '../state/fit.ts';

export function homing(cluster: Cluster): Activity {
  const { tables, indexes, ledger, store, settings } = cluster;
  const agenda = new Agenda();
  /** Those that a limit may hold back, which eases when a task leaves some other host. */
  const limited = new Set<number>();
  let seenTick = -1;
  tables.tasks.watch('applied', (_, after) => {
    if (after?.status === 'PENDING' && homeOf(cluster, after)) agenda.mark(after.key);
  });

  /** Returns when to try again, if time alone could help. */
  function visit(task: Task, nowMs: number): number | undefined {
    if (sendHome(cluster, task) || !task.lineage.home) return undefined;
    if (ledger.demandOf(task.config).hasLimit) limited.add(task.key);
    if (!settings.preemptionEnabled) return undefined;
    const readyAtMs = task.event.atMs + settings.preemptionDelayMs;
    return nowMs < readyAtMs ? readyAtMs : preemptAtHome(cluster, task, new Claims(cluster));
  }

  return (nowMs) => {
    if (ledger.tick !== seenTick) {
      for (const [host, keys] of indexes.homing) {
        if (ledger.host(host)!.openedAt > seenTick) for (const key of keys) agenda.mark(key);
      }
      for (const key of limited) agenda.mark(key);
      limited.clear();
      seenTick = ledger.tick;
    }
    if (agenda.nextMs > nowMs) return agenda.nextMs;
    // All of them, so that the placer comes after. They are as many as one step has just freed.
    store.transact(() => {
      for (const key of agenda.take(nowMs, NEVER)) {
        const task = tables.tasks.get(key);
        const untilMs = task?.status === 'PENDING' ? visit(task, nowMs) : undefined;
        agenda.rest(key, untilMs === undefined ? undefined : { untilMs });
      }
    });
    return agenda.nextMs;
  };
}

function homeOf({ indexes }: Cluster, { lineage, config }: Task): string | undefined {
  if (lineage.home !== undefined || lineage.ancestor === undefined) return lineage.home;
  const before = indexes.task(lineage.ancestor);
  const ending = before?.event.previous?.status;
  if (before?.outgoing || (ending !== 'KILLING' && ending !== 'RESTARTING')) return undefined;
  const job = indexes.job(config.job);
  return job && updateSettingsOf(job.policy).affinity ? before?.host : undefined;
}

/** Places a PENDING task on the host that it goes back to, if it has one and fits there. */
export function sendHome(cluster: Cluster, task: Task): boolean {
  const { ledger } = cluster;
  const entry = ledger.host(homeOf(cluster, task) ?? '');
  const isWelcome = entry && (entry.host.mode === 'NONE' || task.lineage.home !== undefined);
  if (!isWelcome || !fitsOn(ledger, entry, task.config)) return false;
  assign(cluster, task, entry);
  return true;
}

/** Returns when to try again, if an SLA stood in the way. */
export function preemptAtHome(cluster: Cluster, task: Task, claims: Claims): number | undefined {
  const { ledger, tables, settings, clock } = cluster;
  if (tables.reservations.get(task.key)) return undefined;
  let againAtMs: number | undefined;
  const budgets = new Budgets(cluster);
  const slot = slotOn(cluster, task.config, ledger.host(task.lineage.home!)!, {
    siblings: ledger.siblingsOf(task.config.job),
    budgets,
    onProtected: () => (againAtMs = clock.now() + settings.preemptionSearchIntervalMs),
  });
  if (slot) claims.claim(task, slot, budgets);
  return slot ? undefined : againAtMs;
}
