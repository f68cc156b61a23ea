/**
 * Keeps a large request from starving while small ones refill every gap. The head of the queue holds
 * room from the time when it will be free, and state/fit.ts lets in what will be done by then.
 */
import { SECOND } from '../../model/clock.ts';
import type { BackfillHold } from '../../model/hold.ts';
import type { Config, Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { compareTurns, type Turn } from '../queue/fair-queue.ts';
import { poolOf } from '../queue/heads.ts';
import { countWaiting, hostsToTry, type Request, waitingTasks } from '../queue/request.ts';
import { mayTakeHeldRoom } from '../state/fit.ts';
import { isEligible } from '../state/ledger.ts';
import { NEVER, NOW } from '../work-loop.ts';
import { apply } from './apply.ts';
import { keepPromise } from './promises.ts';
import { Prospects } from './prospects.ts';
import { planHolds } from './reserve.ts';

/** Requests that hold room at one time. */
const MAX_HOLDERS = 16;
/** A role that is owed room holds it for several tasks at once: at most this many, and this part of the cluster. */
const MAX_TASKS_HELD = 32;
const MAX_PART_HELD = 0.2;
/** Planning pauses this long for each host or task that it has looked at, to cost a few percent of a core. */
const PAUSE_PER_LOOK_MS = 0.04;
/** It does not pause until it owes this much, so on a small cluster it never does. */
const CREDIT_MS = 2 * SECOND;
const HOPELESS_PER_STEP = 20;
const AWAIT_HOST_MS = 10 * SECOND;

export class Backfill {
  readonly #cluster: Cluster;
  /** What it has taken into account: the ledger's changes, the estimates, and the queue's turns. */
  #seen = { version: -1, learnt: 0, turns: -1 };
  #reviewAtMs = NOW;
  #grantAtMs = NOW;
  #pausedUntilMs = NOW;
  /** Requests that no batch task's end would help. They are out of the heads' way for now. */
  readonly #hopeless = new Set<Request>();
  #retry = { atMs: NOW, version: 0 };

  constructor(cluster: Cluster) {
    const { tables, ledger } = cluster;
    this.#cluster = cluster;
    // A hold must await the tasks that use its room meanwhile.
    tables.tasks.watch('applied', (before, after) => {
      if (ledger.backfills.size === 0 || !after?.host || before?.host) return;
      if (ledger.host(after.host)?.holds.length) this.#reviewAtMs = NOW;
    });
    // A gang that has grown holds too little, and may never fit.
    tables.jobs.watch('applied', (_, after) => {
      if (after?.gang && ledger.backfills.has(after.config)) this.#reviewAtMs = NOW;
    });
  }

  /**
   * Call before each turn, and when there is none: only a request that is ahead of `next` may take
   * room from it. Returns when it must be called again.
   */
  plan(next: Turn | undefined): number {
    const { ledger, queue, clock } = this.#cluster;
    if (queue.blockedCount === 0) this.#hopeless.clear();
    const isIdle = ledger.endingTasks === 0 || queue.blockedCount === 0;
    if (isIdle && ledger.backfills.size === 0) return NEVER;
    // If it fits now, its holds need no more thought.
    if (next && ledger.backfills.has(next.request.config)) return NOW;

    const nowMs = clock.now();
    const retryAtMs = this.#retryHopeless(nowMs);
    if (this.#seen.version !== ledger.changes.version) this.#reviewAtMs = NOW;
    if (this.#seen.turns !== queue.blockages + queue.placements) this.#grantAtMs = NOW;
    if (Math.min(this.#reviewAtMs, this.#grantAtMs) <= nowMs) {
      if (nowMs < this.#pausedUntilMs) return Math.ceil(this.#pausedUntilMs);
      if (this.#reviewAtMs <= nowMs) this.#review(nowMs);
      this.#grantAtMs = this.#grantToHeads(next, nowMs);
      const turns = queue.blockages + queue.placements;
      this.#seen = { version: ledger.changes.version, learnt: ledger.estimates.version, turns };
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
    this.#grantAtMs = NOW;
    return NEVER;
  }

  /** Moves each hold to where room will now come soonest, and lets go of those that can come to nothing. */
  #review(nowMs: number): void {
    const cluster = this.#cluster;
    const { ledger, tables } = cluster;
    this.#reviewAtMs = NEVER;
    for (const config of Array.from(ledger.backfills.keys())) {
      const prospects = new Prospects(cluster, config, nowMs);
      // After a failover every host is away for a moment, and that must break no promise.
      if ([...prospects.held].some(({ link }) => link === 'down')) {
        this.#reviewBy(nowMs + AWAIT_HOST_MS);
        continue;
      }
      this.#reserve(
        prospects,
        this.#holdsOf(config).map(({ key }) => tables.tasks.get(key)!),
      );
      for (const hold of this.#holdsOf(config)) this.#reviewBy(keepPromise(cluster, hold, nowMs));
      if (this.#seen.learnt === ledger.estimates.version) continue;
      // A blocked task may now be known to be short enough for the room that stands idle.
      for (const { host, offer } of prospects.held) if (offer.cpu > 0) ledger.reopen(host.name);
    }
  }

  /** Returns when a head will next be due. */
  #grantToHeads(next: Turn | undefined, nowMs: number): number {
    const { queue, settings } = this.#cluster;
    const { heads, changesAtMs, looks } = queue.heads.all();
    this.#charge(looks, nowMs);
    let nextMs = changesAtMs;
    for (const [place, head] of heads.slice(0, MAX_HOLDERS).entries()) {
      if (next && compareTurns(head, next) > 0) return NOW;
      // Pools may overlap, so all but the first wait a while, and then hold room for one start only.
      const dueAtMs = place === 0 ? NOW : head.request.sinceMs + settings.gatherDelayMs;
      if (dueAtMs > nowMs) nextMs = Math.min(nextMs, dueAtMs);
      else if (!this.#grant(head.request, place === 0 ? head.tasks : 1, nowMs)) {
        queue.heads.delete(head.request);
        this.#hopeless.add(head.request);
        // The next of its pool is now a head, and must hold its room before anyone is placed.
        return this.#hopeless.size % HOPELESS_PER_STEP === 0
          ? NOW
          : this.#grantToHeads(next, nowMs);
      }
    }
    return nextMs;
  }

  /** False if the request is to give up its place as a head. */
  #grant(request: Request, turn: number, nowMs: number): boolean {
    const cluster = this.#cluster;
    const { ledger, tables } = cluster;
    const { config, gang, sticky } = request;
    const held = sticky
      ? Number(tables.holds.get(sticky.task)?.kind === 'backfill')
      : (ledger.backfills.get(config)?.size ?? 0);
    const wanted = this.#holdsWanted(request, turn);
    const others = Array.from(ledger.backfills.keys()).filter((other) => other !== config);
    if (held >= wanted || others.length >= MAX_HOLDERS) return true;
    // One gang of a pool at a time: the room that a second held would stand idle for twice as long.
    const rivals = others
      .filter((other) => gang && other.spec.gang && poolOf(other) === poolOf(config))
      .flatMap((other) => this.#holdsOf(other));
    if (!rivals.every((hold) => mayTakeHeldRoom(ledger, config, hold))) return true;

    const tasks = waitingTasks(cluster, request, wanted + held)
      .unserved.filter(({ key }) => !tables.holds.get(key))
      .slice(0, wanted - held);
    // Room that it has in another way is worth more than room that is yet to come.
    if (tasks.length < (gang ? wanted : 1)) return held > 0;

    const prospects = new Prospects(cluster, config, nowMs);
    const mightFit = prospects.mightFit(gang ? wanted : 1, this.#seatsToTry(request));
    if (mightFit && this.#reserve(prospects, tasks)) {
      apply(cluster, { releases: rivals });
      request.failedAt.hold = undefined;
      return true;
    }
    if (!mightFit) this.#charge(prospects.looks, nowMs);
    // It stays a head if only the holds of others are in its way.
    if (held > 0 || (mightFit && others.length > 0)) return true;
    if (!mightFit) request.failedAt.hold = ledger.changes.version;
    return false;
  }

  #holdsWanted(request: Request, turn: number): number {
    const { ledger, quotaUse } = this.#cluster;
    const { config, gang } = request;
    if (gang) return countWaiting(this.#cluster, request);
    // With no other role in line, the turn has no end, and one hold is enough.
    if (turn === Infinity) return 1;
    const byPart = Math.ceil(MAX_PART_HELD / ledger.shares.partOf(config));
    return Math.min(turn, MAX_TASKS_HELD, byPart, quotaUse.countAtRank(config));
  }

  #seatsToTry(request: Request): ArrayLike<number> {
    const { ledger } = this.#cluster;
    const hosts = hostsToTry(ledger, request, 'hold');
    // One changed host can be the last that a gang lacked.
    if (hosts === 'all' || (request.gang && hosts.length > 0))
      return ledger.eligible(request.demand);
    return hosts.filter((entry) => isEligible(entry, request.demand)).map(({ seat }) => seat);
  }

  /** Returns whether it gave or moved any hold. */
  #reserve(prospects: Prospects, tasks: readonly Task[]): boolean {
    const plan = planHolds(this.#cluster, prospects, tasks);
    this.#charge(prospects.looks, prospects.nowMs);
    this.#reviewBy(prospects.dueAtMs);
    if (plan.releases.length + plan.holds.length > 0) apply(this.#cluster, plan);
    return plan.holds.length > 0;
  }

  #holdsOf(config: Config): BackfillHold[] {
    return [...(this.#cluster.ledger.backfills.get(config) ?? [])].sort((a, b) => a.key - b.key);
  }

  #reviewBy(atMs: number): void {
    this.#reviewAtMs = Math.min(this.#reviewAtMs, atMs);
  }

  #charge(looks: number, nowMs: number): void {
    this.#pausedUntilMs =
      Math.max(this.#pausedUntilMs, nowMs - CREDIT_MS) + looks * PAUSE_PER_LOOK_MS;
  }
}
