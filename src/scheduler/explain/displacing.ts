/** When a request will have room that other tasks are stopped or moved for. */
import { stopBudgetMs } from '../../model/job.ts';
import type { Cluster } from '../cluster.ts';
import { Budgets } from '../planning/budgets.ts';
import { hasAnyVictim, slotOn } from '../planning/slot.ts';
import { TESTS_PER_STEP } from '../planning/turns.ts';
import { allHostsFor, countWaiting, type Request, waitingTasks } from '../queue/request.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { wouldPreempt } from './rehearsal.ts';

/** A gang's preemption is rehearsed in one piece, so only on up to this many hosts. */
const MAX_HOSTS_REHEARSED = 1000;

/** It outranks some task, and has not searched for victims yet. */
export const isAboutToPreempt = (cluster: Cluster, { config, failedAt }: Request): boolean =>
  failedAt.preempt === undefined && hasAnyVictim(cluster, config);

export function* wouldFindVictims(cluster: Cluster, request: Request): Generator<void, boolean> {
  const { ledger } = cluster;
  if (request.gang)
    return ledger.hostCount <= MAX_HOSTS_REHEARSED && wouldPreempt(cluster, request);
  const budgets = new Budgets(cluster);
  for (const [i, entry] of allHostsFor(ledger, request).entries()) {
    if ((i + 1) % TESTS_PER_STEP === 0) yield;
    if (countWaiting(cluster, request) === 0) break;
    if (slotOn(cluster, request, entry, { budgets })) return true;
  }
  return false;
}

/** Undefined unless tasks are leaving for it. */
export function whenRoomIsMade(
  cluster: Cluster,
  request: Request,
): { atMs: number | undefined; hosts: HostEntry[] } | undefined {
  const { ledger, tables, clock } = cluster;
  if (ledger.preemptingFor(request.config) === 0) return undefined;
  const holds = waitingTasks(cluster, request, 1)
    .preempting.slice(0, request.gang ? Infinity : 1)
    .map(({ key }) => tables.holds.get(key))
    .filter((hold) => hold?.kind === 'preemption');
  if (holds.length === 0) return undefined;
  const atMs = holds
    .flatMap(({ awaited }) => awaited.flatMap((key) => tables.tasks.get(key) ?? []))
    .reduce(
      (most, { event, config }) => Math.max(most, event.atMs + stopBudgetMs(config.spec)),
      clock.now(),
    );
  const hosts = [...new Set(holds.map(({ host }) => ledger.host(host)!))];
  // Nothing tells how long a service's successor will take to be healthy.
  return { atMs: holds.some(({ gap }) => gap) ? undefined : atMs, hosts };
}
