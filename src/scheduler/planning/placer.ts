/** Gives PENDING tasks hosts, in fair order. */
import { tally } from '../../model/maps.ts';
import type { Cluster } from '../cluster.ts';
import type { FairQueue, Turn } from '../queue/fair-queue.ts';
import {
  allHostsFor,
  countWaiting,
  followQuota,
  hasWrongRank,
  hostsToTry,
  type Request,
} from '../queue/request.ts';
import { groupOf, type VetoCode, type VetoGroup } from '../rules/rules.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { type Activity, NOW } from '../work-loop.ts';
import { Backfill } from './backfill.ts';
import { place, secured } from './fit.ts';
import { placeGang } from './gang.ts';
import { holdsToTry, useHolds } from './held-room.ts';

const TASKS_PER_STEP = 100;
/** Each may rank all hosts. */
const HOLDS_PER_STEP = 25;
/** For bounding a step's work: testing this many hosts costs as much as placing one task. */
const HOSTS_PER_TASK = { ranked: 500, surveyed: 20 };

export interface Outcome {
  readonly request: Request;
  readonly tried: number;
  readonly placed: number;
  readonly hostsTested: number;
  readonly triedAllHosts: boolean;
}

/**
 * Serves the request whose turn it is. It stays in `ready` only while its tasks
 * fit. A rehearsal calls this too, with requests of its own.
 */
export function takeTurn(cluster: Cluster, ready: FairQueue, next: Turn, most: number): Outcome {
  const { ledger, tables, quotaUse } = cluster;
  const { request } = next;
  if (hasWrongRank(ledger, request)) {
    // An earlier turn has taken the last of its role's quota.
    ready.delete(request);
    followQuota(ledger, request);
    ready.add(request);
    return { request, tried: 0, placed: 0, hostsTested: 0, triedAllHosts: false };
  }
  const { version } = ledger.changes;
  const waiting = countWaiting(cluster, request);
  const alike = quotaUse.countAtRank(request.config);
  const tried = request.gang ? waiting : Math.min(next.tasks, most, waiting, alike);
  const hosts = hostsToTry(ledger, request, 'fit');
  const triedAllHosts = hosts === 'all' && !request.sticky;
  const seats = triedAllHosts
    ? ledger.eligible(request.demand)
    : (hosts === 'all' ? allHostsFor(ledger, request) : hosts).map(({ seat }) => seat);
  ready.delete(request);
  const placed = request.gang
    ? placeGang(cluster, request, seats)
    : place(cluster, request, secured(cluster, request.config, seats), tried);
  if (placed > 0) {
    request.placedAtMs = request.sinceMs = ledger.clock.now();
    // To the back of its equals.
    request.order = tables.tasks.nextKey;
  }
  if (placed < tried) request.failedAt.fit = version;
  else if (countWaiting(cluster, request) > 0) ready.add(request);
  return { request, tried, placed, hostsTested: seats.length, triedAllHosts };
}

export function placer(cluster: Cluster): Activity {
  const { ledger, queue, tables, clock, nearestFit } = cluster;
  const { changes } = ledger;
  const withHolds = new Set<HostEntry>();
  const backfill = new Backfill(cluster);
  let seenVersion = 0;
  tables.tasks.watch('applied', (before, after) => nearestFit.onTaskChange(before, after));

  return () => {
    for (const entry of holdsToTry(cluster, seenVersion)) withHolds.add(entry);
    seenVersion = changes.version;
    let used = 0;
    for (const entry of withHolds) {
      // Holds go first, or a task would be placed elsewhere while its own room stood empty.
      if (used >= HOLDS_PER_STEP) return NOW;
      withHolds.delete(entry);
      used += useHolds(cluster, entry);
    }
    queue.wake();
    for (let budget = TASKS_PER_STEP; budget > 0; ) {
      if (queue.mustWake) return NOW;
      const startedAt = clock.elapsed();
      const next = queue.ready.next();
      const { version } = changes;
      const nextMs = backfill.plan(next);
      // A hold that has moved may have left room for a request that is ahead of this one.
      if (changes.version !== version) return NOW;
      if (!next) return nextMs;
      const hadHold = ledger.backfills.has(next.request.config);
      const turn = takeTurn(cluster, queue.ready, next, TASKS_PER_STEP);
      const { request, tried, placed, hostsTested } = turn;
      budget -= 1 + placed + hostsTested / HOSTS_PER_TASK.ranked;
      queue.noteTurn(request, request.gang ? Math.min(1, placed) : placed, hadHold);
      if (placed < tried) queue.block(request);
      if (placed < tried && turn.triedAllHosts)
        budget -= survey(cluster, request) / HOSTS_PER_TASK.surveyed;
      const tookMs = clock.elapsed() - startedAt;
      cluster.observe({ type: 'placement', tried, placed, hostsTested, tookMs });
    }
    return NOW;
  };
}

/** Records why no host would do, and returns how many were asked. */
function survey({ ledger, queue, nearestFit, observe }: Cluster, request: Request): number {
  queue.setAsideIfImpossible(request);
  const groups = new Map<VetoGroup, number>();
  const codes = new Map<VetoCode, number>();
  let asked = 0;
  nearestFit.survey(ledger, request.config, ({ vetoes }) => {
    asked++;
    if (vetoes.length > 0) tally(groups, groupOf(vetoes));
    for (const { code } of vetoes) tally(codes, code);
  });
  observe({ type: 'vetoes', groups, codes });
  return asked;
}
