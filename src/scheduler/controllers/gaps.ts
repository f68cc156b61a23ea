/** Decides when to make gaps, and for whom, and lets go of those that have come to nothing. */
import { MINUTE, SECOND } from '../../model/clock.ts';
import { isGap, type PreemptionHold } from '../../model/hold.ts';
import { isLongRunning } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { isOnHost, isStopping } from '../../model/status.ts';
import { type Config, isHealthy, type Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { Gaps } from '../evictions/gaps.ts';
import { apply } from '../planning/apply.ts';
import { shapeOf } from '../planning/slot.ts';
import { FairQueue } from '../queue/fair-queue.ts';
import { type Request, waitingTasks } from '../queue/request.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';

/** Free room on any host can allow a move, so each look covers all hosts. This is the least pause. */
const LOOK_MS = 10 * SECOND;
/** In host tests. A look that needs more is followed by a longer pause, so all cost about 1% of a core. */
const WORK_PER_LOOK = 10_000;
const WORK_PER_REQUEST = 20;
const REQUESTS_PER_STEP = 100;

const movesPerMinute = (hosts: number): number => Math.max(20, Math.ceil(hosts / 10));

export function gapMaking(cluster: Cluster): Activity {
  const { ledger, indexes, tables, queue, failures, settings, clock } = cluster;
  /** When each request was last searched for in vain, and the count of changes then. */
  const tried = new WeakMap<Request, { readonly atMs: number; readonly changes: number }>();
  let changes = 0;
  let seen = { version: -1, blockages: -1, changes: -1 };
  let look: Generator<void, void> | undefined;
  let notBeforeMs = NOW;
  /** When there will be something to do though nothing changes. */
  let dueAtMs = NEVER;
  /** When time alone will have let another service move. */
  let easedAtMs = NEVER;
  /** The moves so far have used up the rate until then. */
  let spentUntilMs = -Infinity;
  let hasMoveChanged = true;

  tables.tasks.watch('applied', (before, after) => {
    if (before?.eviction?.gap) hasMoveChanged = true;
    // A task that has become healthy, or whose update has ended, can now be moved.
    if (after && isHealthy(after)) changes++;
  });
  tables.holds.watch('applied', (before) => (hasMoveChanged ||= isGap(before)));
  tables.updates.watch('applied', () => changes++);

  /** Those that have been stuck for long enough, and for which something has changed. */
  function starving(nowMs: number): Request[] {
    return queue.blocked().filter((request) => {
      if (tried.get(request)?.changes === changes) return false;
      const atMs = stuckSinceMs(cluster, request) + settings.gatherDelayMs;
      if (atMs > nowMs) dueAtMs = Math.min(dueAtMs, atMs);
      return atMs <= nowMs;
    });
  }

  /** The queue's order, except that those that an earlier look did not reach go first. */
  function* inOrder(requests: readonly Request[]): Generator<Request, void> {
    const byLastTry = new Map<number, Request[]>();
    for (const each of requests) ensure(byLastTry, tried.get(each)?.atMs ?? 0, () => []).push(each);
    for (const [, equals] of [...byLastTry].sort(([a], [b]) => a - b)) {
      const ready = new FairQueue(ledger);
      for (const request of equals) ready.add(request);
      for (let next = ready.next(); next; next = ready.next()) {
        ready.delete(next.request);
        yield next.request;
      }
    }
  }

  function* lookOver(nowMs: number): Generator<void, void> {
    const attempt = { atMs: nowMs, changes };
    const requests = starving(nowMs);
    if (requests.length === 0) return;
    const gaps = new Gaps(cluster);
    yield* gaps.survey();
    const msPerMove = MINUTE / movesPerMinute(ledger.links.up);
    const hopeful: Request[] = [];
    for (const [i, request] of requests.entries()) {
      if ((i + 1) % REQUESTS_PER_STEP === 0) yield;
      if (gaps.mayHelp(request)) hopeful.push(request);
      else tried.set(request, attempt);
    }

    const hopeless = new Set<string | Request>();
    for (const request of inOrder(hopeful)) {
      spentUntilMs = Math.max(spentUntilMs, clock.now() - MINUTE);
      const allowed = Math.floor((clock.now() - spentUntilMs) / msPerMove);
      if (allowed <= 0 || gaps.work >= WORK_PER_LOOK) {
        dueAtMs = Math.min(dueAtMs, spentUntilMs + msPerMove);
        break;
      }
      const shape = hasHolds(cluster, request) ? request : shapeOf(cluster, request);
      const moved = hopeless.has(shape)
        ? []
        : yield* gaps.make(request, nowMs - settings.gatherDelayMs, allowed);
      spentUntilMs += moved.length * msPerMove;
      gaps.work += WORK_PER_REQUEST;
      if (moved.length === 0) {
        tried.set(request, attempt);
        hopeless.add(shape);
      }
      yield;
    }
    const forgottenAtMs = failures.forgottenAtMs > nowMs ? failures.forgottenAtMs : NEVER;
    easedAtMs = Math.min(gaps.restedAtMs, forgottenAtMs);
    notBeforeMs = nowMs + LOOK_MS * Math.max(1, gaps.work / WORK_PER_LOOK);
  }

  return (nowMs) => {
    if (hasMoveChanged) {
      hasMoveChanged = false;
      releaseSpent(cluster);
    }
    if (!look) {
      if (indexes.taskCounts.PENDING === 0) return NEVER;
      const { version } = ledger.changes;
      if (version !== seen.version || queue.blockages !== seen.blockages || easedAtMs <= nowMs) {
        changes++;
        if (easedAtMs <= nowMs) easedAtMs = NEVER;
        seen = { ...seen, version, blockages: queue.blockages };
      }
      const atMs = Math.max(notBeforeMs, changes === seen.changes ? dueAtMs : NOW);
      if (nowMs < atMs) return Math.min(atMs, easedAtMs);
      seen = { ...seen, changes };
      dueAtMs = NEVER;
      notBeforeMs = nowMs + Math.min(LOOK_MS, settings.gatherDelayMs);
      look = lookOver(nowMs);
    }
    if (look.next().done) look = undefined;
    return NOW;
  };
}

/** Such a request has other slots than the rest of its shape. */
function hasHolds(cluster: Cluster, request: Request): boolean {
  const { unserved, preempting } = waitingTasks(cluster, request, 1);
  return [...unserved, ...preempting].some(({ key }) => cluster.tables.holds.get(key));
}

/** A long queue that is moving does not starve, and nothing moves for it. */
function stuckSinceMs(cluster: Cluster, request: Request): number {
  const [oldest] = waitingTasks(cluster, request, 1).unserved;
  return Math.max(oldest?.event.atMs ?? Infinity, request.placedAtMs);
}

/**
 * Releases each gap of which a move was called off, and each that waits only for batch tasks by now:
 * that is left to backfill, which keeps the host in use meanwhile. A gang's gaps go together.
 */
function releaseSpent(cluster: Cluster): void {
  const { tables, ledger } = cluster;
  const together = new Map<Config | number, PreemptionHold[]>();
  for (const hold of tables.holds.all()) {
    if (isGap(hold))
      ensure(together, hold.config.spec.gang ? hold.config : hold.key, () => []).push(hold);
  }
  const isGoing = ({ outgoing, status }: Task): boolean => outgoing || isStopping(status);
  for (const holds of together.values()) {
    const left = holds
      .flatMap(({ awaited }) => awaited.flatMap((key) => tables.tasks.get(key) ?? []))
      .filter(({ status }) => isOnHost(status));
    const isCalledOff = left.some((task) => isLongRunning(task.config.spec) && !isGoing(task));
    const { config } = holds[0]!;
    const isPart = config.spec.gang && holds.length < ledger.instancesOf(config);
    if (isCalledOff || isPart || (left.length > 0 && !left.some(isGoing)))
      apply(cluster, { releases: holds });
  }
}
