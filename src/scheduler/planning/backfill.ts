/**
 * Keeps a large request from starving while small ones refill every gap. The head of the queue holds
 * room from the time when it will be free, and state/fit.ts lets in what will be done by then.
 */
import { SECOND } from '../../model/clock.ts';
import { sameJson } from '../../model/equal.ts';
import { type BackfillHold, PROMISE_MARGIN_MS } from '../../model/hold.ts';
import { stopBudgetMs } from '../../model/job.ts';
import { isOnHost, isStopping } from '../../model/status.ts';
import type { Config, Task } from '../../model/task.ts';
import { tierRank } from '../../model/tiers.ts';
import type { Cluster } from '../cluster.ts';
import { compareTurns, type Turn } from '../queue/fair-queue.ts';
import { poolOf } from '../queue/heads.ts';
import {
  allHostsFor,
  countWaiting,
  hostsToTry,
  type Request,
  waitingTasks,
} from '../queue/request.ts';
import { isEligible } from '../state/ledger.ts';
import { mayTakeHeldRoom } from '../state/fit.ts';
import { NEVER, NOW } from '../work-loop.ts';
import { apply } from './apply.ts';
import { Reserver } from './reserve.ts';

/** Requests that hold room at one time. */
const MAX_HOLDERS = 16;
/** A role that is owed room holds it for several tasks at once: at most this many, and this part of the cluster. */
const MAX_TASKS_HELD = 32;
const MAX_PART_HELD = 0.2;
/** Planning pauses this long for each host or task that it has looked at, to cost a few percent of a core. */
const PAUSE_PER_LOOK_MS = 0.04;
/** It does not pause until it owes this much, so on a small cluster it never does. */
const CREDIT_MS = 2 * SECOND;
const AWAIT_HOST_MS = 10 * SECOND;

export class Backfill {
  readonly #cluster: Cluster;
  /** What the holds, and the choice of the heads, last took into account. */
  #reviewed = '';
  #granted = '';
  #learnt = 0;
  #reviewAtMs = NEVER;
  #grantAtMs = NEVER;
  #pausedUntilMs = NOW;
  /** Requests that no batch task's end would help. They are out of the heads' way for now. */
  readonly #hopeless = new Set<Request>();
  #retry = { atMs: NOW, version: 0 };

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /**
   * Call before each turn, and when there is none: only a request that is ahead of `next` may take
   * room from it. Returns when it must be called again.
   */
  plan(next: Turn | undefined): number {
    const { ledger, queue, clock } = this.#cluster;
    if (ledger.backfills.size === 0 && (ledger.endingTasks === 0 || queue.blockedCount === 0)) {
      if (queue.blockedCount === 0) this.#hopeless.clear();
      return NEVER;
    }
    // If it fits now, its holds need no more thought.
    if (next && ledger.backfills.has(next.request.config)) return NOW;
    const nowMs = clock.now();
    const retryAtMs = this.#retryHopeless(nowMs);
    const state = (): string => `${ledger.changes.version} ${queue.blockages} ${queue.placements}`;
    const mustReview = this.#reviewed !== state() || this.#reviewAtMs <= nowMs;
    if (mustReview || this.#granted !== state() || this.#grantAtMs <= nowMs) {
      if (nowMs < this.#pausedUntilMs) return Math.ceil(this.#pausedUntilMs);
      if (mustReview) this.#reviewAll(nowMs);
      const isDone = this.#grantAll(next, nowMs);
      this.#reviewed = state();
      this.#granted = isDone ? state() : '';
      if (!isDone) return NOW;
    }
    return Math.min(this.#reviewAtMs, this.#grantAtMs, retryAtMs);
  }

  #retryHopeless(nowMs: number): number {
    const { ledger, queue, settings } = this.#cluster;
    const { version } = ledger.changes;
    if (this.#hopeless.size === 0 || version === this.#retry.version) return NEVER;
    if (nowMs < this.#retry.atMs) return this.#retry.atMs;
    for (const request of this.#hopeless) if (queue.isBlocked(request)) queue.heads.add(request);
    this.#hopeless.clear();
    this.#retry = { atMs: nowMs + settings.gatherDelayMs, version };
    this.#granted = '';
    return NEVER;
  }

  /** Moves each hold to where room will now come soonest, and lets go of those that can come to nothing. */
  #reviewAll(nowMs: number): void {
    const { ledger, tables } = this.#cluster;
    const hasLearnt = this.#learnt !== ledger.estimates.version;
    this.#learnt = ledger.estimates.version;
    this.#reviewAtMs = NEVER;
    for (const config of [...ledger.backfills.keys()]) {
      const holds = this.#holdsOf(config);
      const hosts = holds.map(({ host }) => ledger.host(host)!);
      // After a failover every host is away for a moment, and that must break no promise.
      if (hosts.some(({ link }) => link === 'down')) {
        this.#reviewAtMs = Math.min(this.#reviewAtMs, nowMs + AWAIT_HOST_MS);
        continue;
      }
      this.#reserve(
        config,
        holds.map(({ key }) => tables.tasks.get(key)!),
        nowMs,
      );
      for (const hold of this.#holdsOf(config)) this.#keepPromise(hold, nowMs);
      // A blocked task may now be known to be short enough for the room that stands idle.
      for (const { host, offer } of hasLearnt ? hosts : []) {
        if (offer.cpu > 0) ledger.reopen(host.name);
      }
    }
  }

  /** False if a head must wait for the requests that are ahead of it to have their turns. */
  #grantAll(next: Turn | undefined, nowMs: number): boolean {
    const { queue, settings } = this.#cluster;
    this.#grantAtMs = NEVER;
    this.#charge(queue.heads.laneCount, nowMs);
    const heads = queue.heads.all().slice(0, MAX_HOLDERS);
    for (const [place, head] of heads.entries()) {
      if (next && compareTurns(head, next) > 0) return false;
      const { request } = head;
      // Pools may overlap, so all but the first wait a while, and then hold for one start only.
      const fromMs = place === 0 ? NOW : request.sinceMs + settings.gatherDelayMs;
      if (fromMs > nowMs) this.#grantAtMs = Math.min(this.#grantAtMs, fromMs);
      else if (!this.#grant(request, place === 0 ? head.tasks : 1, nowMs)) {
        queue.heads.delete(request);
        this.#hopeless.add(request);
        // The next of its pool is now the head, and must have its room before anyone is placed.
        return nowMs >= this.#pausedUntilMs && this.#grantAll(next, nowMs);
      }
    }
    return true;
  }

  /** False if the request is to give up its place as a head. */
  #grant(request: Request, turn: number, nowMs: number): boolean {
    const cluster = this.#cluster;
    const { ledger, tables } = cluster;
    const { config, demand, gang, sticky } = request;
    // With nobody else in line, the turn has no end, and one hold is enough.
    const several = Math.min(
      turn,
      MAX_TASKS_HELD,
      cluster.quotaUse.countAtRank(config),
      Math.ceil(MAX_PART_HELD / ledger.shares.partOf(config)),
    );
    const wanted = gang ? countWaiting(cluster, request) : turn === Infinity ? 1 : several;
    const held = sticky
      ? Number(tables.holds.get(sticky.task)?.kind === 'backfill')
      : (ledger.backfills.get(config)?.size ?? 0);
    if (held >= wanted) return true;

    const others = [...ledger.backfills].filter(([other]) => other !== config);
    const rivals = others.filter(
      ([other]) => gang && other.spec.gang && poolOf(other) === poolOf(config),
    );
    const yields = ([, [hold]]: (typeof others)[number]): boolean =>
      mayTakeHeldRoom(ledger, config, hold!);
    // One gang of a pool at a time: the room that a second held would stand idle for twice as long.
    if (others.length >= MAX_HOLDERS || !rivals.every(yields)) return true;

    const tasks = waitingTasks(cluster, request, wanted + held)
      .unserved.filter(({ key }) => !tables.holds.get(key))
      .slice(0, wanted - held);
    // Room that it has in another way is worth more than room that is yet to come.
    if (tasks.length === 0 || (gang && tasks.length < wanted)) return held > 0;

    const changed = hostsToTry(ledger, request, 'hold');
    if (changed.length === 0) return held > 0;
    const hosts = changed === 'all' || gang ? allHostsFor(ledger, request) : changed;
    const reserver = new Reserver(cluster, config, nowMs);
    const mightFit = reserver.mightEverFit(
      hosts.filter((entry) => isEligible(entry, demand)),
      gang ? wanted : 1,
    );
    this.#charge(reserver.work, nowMs);
    if (
      mightFit &&
      this.#reserve(
        config,
        tasks,
        nowMs,
        rivals.flatMap(([, holds]) => [...holds]),
      )
    ) {
      request.failedAt.hold = undefined;
      return true;
    }
    // It stays the head if only the holds of others are in its way.
    if (held > 0 || (mightFit && others.length > 0)) return true;
    request.failedAt.hold = ledger.changes.version;
    return false;
  }

  /** Gives the tasks holds, in place of any that they have. Returns whether they have any now. */
  #reserve(
    config: Config,
    tasks: readonly Task[],
    nowMs: number,
    displaced: BackfillHold[] = [],
  ): boolean {
    const cluster = this.#cluster;
    const { ledger, tables } = cluster;
    const old = tasks
      .flatMap(({ key }) => tables.holds.get(key) ?? [])
      .filter((hold) => hold.kind === 'backfill');
    const reserver = new Reserver(cluster, config, nowMs);
    const isPart = config.spec.gang && tasks.length < ledger.instancesOf(config);
    const holds = isPart
      ? []
      : config.spec.gang
        ? reserver.forGang(tasks, old)
        : reserver.forTasks(tasks);
    this.#charge(reserver.work, nowMs);
    this.#reviewAtMs = Math.min(this.#reviewAtMs, reserver.dueAtMs);

    const kept = new Set(holds.map(({ key }) => key));
    const outranked = new Set(
      holds.flatMap(({ host }) =>
        ledger
          .host(host)!
          .holds.filter((hold) => hold.kind === 'backfill' && hold.config !== config),
      ),
    );
    const releases = [
      ...old.filter(({ key }) => !kept.has(key)),
      ...outranked,
      ...(holds.length > 0 ? displaced : []),
    ];
    const changed = holds.filter((hold) => !isSame(hold, tables.holds.get(hold.key), nowMs));
    if (releases.length + changed.length > 0) apply(cluster, { releases, holds: changed });
    return holds.length > 0;
  }

  /**
   * A task would outlast a promise only if its time limit has been raised, or it was slow to start.
   * It then runs until its old limit would have stopped it, and is preempted.
   */
  #keepPromise({ awaited, byMs, config, key }: BackfillHold, nowMs: number): void {
    const cluster = this.#cluster;
    const { ledger, tables, settings } = cluster;
    if (byMs === undefined) return;
    const owner = tables.tasks.get(key)!;
    for (const task of awaited.flatMap((each) => tables.tasks.get(each) ?? [])) {
      if (!isOnHost(task.status) || isStopping(task.status)) continue;
      if (ledger.estimates.endOf(task, nowMs).certainMs <= byMs) continue;
      const isHigher =
        tierRank(ledger.demandOfPlaced(task).tier) > tierRank(ledger.nextDemandOf(config).tier);
      if (isHigher || !settings.preemptionEnabled) {
        // The promise cannot be kept, and is made again.
        return apply(cluster, { releases: this.#holdsOf(config) });
      }
      const atMs = byMs - PROMISE_MARGIN_MS - stopBudgetMs(task.config.spec);
      if (atMs > nowMs) this.#reviewAtMs = Math.min(this.#reviewAtMs, atMs);
      else {
        const message = `Preempting in favor of ${owner.id} (it was promised this room, and this task would have run on beyond that)`;
        apply(cluster, { evictions: [{ task, cause: 'preemption', by: owner.id, message }] });
      }
    }
  }

  #holdsOf(config: Config): BackfillHold[] {
    return [...(this.#cluster.ledger.backfills.get(config) ?? [])].sort((a, b) => a.key - b.key);
  }

  #charge(looks: number, nowMs: number): void {
    this.#pausedUntilMs =
      Math.max(this.#pausedUntilMs, nowMs - CREDIT_MS) + looks * PAUSE_PER_LOOK_MS;
  }
}

/** A small change in the expected time is not worth a write. */
function isSame(
  hold: BackfillHold,
  old: { readonly kind: string } | undefined,
  nowMs: number,
): boolean {
  if (old?.kind !== 'backfill') return false;
  const { host, awaited, fromMs, byMs } = old as BackfillHold;
  const isNear = Math.abs(Math.max(fromMs, nowMs) - hold.fromMs) <= (hold.fromMs - nowMs) / 10;
  return isNear && host === hold.host && byMs === hold.byMs && sameJson(awaited, hold.awaited);
}
