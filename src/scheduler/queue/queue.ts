import type { Config, Task } from '../../model/task.ts';
import type { Indexes } from '../../store/indexes.ts';
import type { Tables } from '../../store/tables.ts';
import { couldEverHold } from '../state/fit.ts';
import type { Ledger } from '../state/ledger.ts';
import { FairQueue, firstOfEachLane } from './fair-queue.ts';
import { Heads } from './heads.ts';
import {
  countWaiting,
  followQuota,
  hasWrongRank,
  newRequest,
  oldestKey,
  type Request,
} from './request.ts';
import { mayFitTest } from './waking.ts';

const WOKEN_PER_LANE = 8;

/**
 * Every PENDING task is in one request, and every request is ready, blocked or impossible.
 * Nothing polls: a blocked request costs nothing until the ledger changes.
 */
export class Queue {
  /** Those that may fit, in fair order. */
  readonly ready: FairQueue;
  /** The blocked ones that may hold room, in the same order. */
  readonly heads: Heads;
  /** Rises whenever tasks are placed. */
  placements = 0;
  /** Rises whenever a task is found to be blocked. */
  blockages = 0;
  /** Those with a rule that depends on where the job's other tasks are. */
  readonly liftedByJob = new Set<Request>();
  /** Those that would fit but for other tasks. */
  readonly #blocked = new Set<Request>();
  /** Those that no known host could hold even if it were empty. */
  readonly #impossible = new Set<Request>();
  /** By configuration, or by the key of a sticky task. */
  readonly #requests = new Map<Config | number, Request>();
  readonly #state: { tables: Tables; indexes: Indexes; ledger: Ledger };
  #seenVersion = 0;
  /** Those that `wake` has made ready, and that have not had their turns. */
  readonly #woken = new Set<Request>();
  /** While the changes `since` a version may still have room for some: the turns until it looks again. */
  #waking: { readonly since: number; readonly turns: number; turnsLeft: number } | undefined;

  constructor(tables: Tables, indexes: Indexes, ledger: Ledger) {
    this.#state = { tables, indexes, ledger };
    this.ready = new FairQueue(ledger);
    this.heads = new Heads(ledger);
    for (const keys of indexes.pending.values()) this.#add(tables.tasks.get(keys.first()!)!);
    for (const keys of indexes.homing.values()) {
      for (const key of keys) this.#add(tables.tasks.get(key)!);
    }
    tables.tasks.watch('applied', (before, after) => {
      if (before?.status === 'PENDING') this.#dropIfServed(before);
      if (after?.status === 'PENDING') this.#add(after);
    });
    // A gang may have another size now, or have been blocked only because its job was changing.
    tables.jobs.watch('applied', (_, after) => {
      const request = after?.gang && after.intent[0] && this.#requests.get(after.intent[0].config);
      if (!request || !this.#blocked.has(request) || countWaiting(this.#state, request) === 0)
        return;
      request.failedAt = {};
      request.atOtherRank = undefined;
      this.#makeReady(request);
    });
    tables.hosts.watch('applied', (_, after) => {
      const entry = after && ledger.host(after.name);
      for (const request of this.#impossible) {
        if (!entry || !couldEverHold(entry, request.demand)) continue;
        this.#impossible.delete(request);
        this.block(request);
      }
    });
  }

  all(): Request[] {
    return [...this.#requests.values()];
  }

  blocked(): Request[] {
    return [...this.#blocked];
  }

  get blockedCount(): number {
    return this.#blocked.size;
  }

  /** That of the configuration's tasks that are bound to no host. */
  requestOf(config: Config): Request | undefined {
    return this.#requests.get(config);
  }

  /** It may be a copy. */
  isImpossible({ config, sticky }: Request): boolean {
    return this.#impossible.has(this.#requests.get(sticky?.task ?? config)!);
  }

  isBlocked(request: Request): boolean {
    return this.#blocked.has(request);
  }

  /** Call after each turn. A gang is one start. */
  noteTurn(request: Request, starts: number, hadHold: boolean): void {
    this.#woken.delete(request);
    if (this.#waking) this.#waking.turnsLeft--;
    if (starts === 0) return;
    this.placements++;
    this.heads.noteStarts(request, starts, hadHold);
  }

  /** For a request that has left `ready` with tasks that did not fit. */
  block(request: Request): void {
    this.#blocked.add(request);
    this.heads.add(request);
    this.blockages++;
  }

  /** Sets a blocked request aside if only a new or changed host could help it. */
  setAsideIfImpossible(request: Request): void {
    if (this.#state.ledger.someHost((entry) => couldEverHold(entry, request.demand))) return;
    this.#unblock(request);
    this.#impossible.add(request);
  }

  /** No turn may be given until `wake` has looked again. */
  get mustWake(): boolean {
    return this.#waking !== undefined && (this.#waking.turnsLeft <= 0 || this.#woken.size === 0);
  }

  /**
   * Makes ready the blocked requests that a change has made room for. When one task ends, thousands may
   * fit in its room, and only the first will get it. So it wakes the first few of each role, and looks
   * again after one turn, then two, then four.
   */
  wake(): void {
    const { ledger } = this.#state;
    const { changes } = ledger;
    const waking = this.#waking;
    const isDue = this.mustWake;
    if (changes.version === this.#seenVersion && !isDue) return;
    const since = waking?.since ?? this.#seenVersion;
    this.#seenVersion = changes.version;
    this.#waking = undefined;
    if (this.#blocked.size + this.#woken.size === 0) return;

    const mayFit = mayFitTest(ledger, changes.hostsSince(since));
    const fitting: Request[] = [];
    for (const request of this.#blocked) {
      if (mayFit(request)) fitting.push(request);
      else request.failedAt.fit = changes.version;
    }
    for (const request of this.#woken) {
      if (request.gang || mayFit(request)) continue;
      this.#leaveReady(request);
      request.failedAt.fit = changes.version;
      this.block(request);
    }
    const turns = (waking?.turns ?? 1) * (isDue ? 2 : 1);
    for (const request of firstOfEachLane(fitting, WOKEN_PER_LANE + turns)) {
      this.#makeReady(request);
      this.#woken.add(request);
    }
    if (this.#woken.size > 0) this.#waking = { since, turns, turnsLeft: turns };
  }

  /** Moves the requests of these roles to where they belong, now that more or less quota is free. */
  rerank(roles: ReadonlySet<string>): void {
    const { ledger } = this.#state;
    for (const request of this.#requests.values()) {
      if (!roles.has(request.demand.role) || !hasWrongRank(ledger, request)) continue;
      this.#leaveReady(request);
      this.#unblock(request);
      followQuota(ledger, request);
      if (!this.#impossible.has(request)) this.#makeReady(request);
    }
  }

  /** It queues by the age of its oldest task. */
  #makeReady(request: Request): void {
    this.#unblock(request);
    const oldest = this.#state.tables.tasks.get(oldestKey(this.#state, request)!)!;
    // One that has had a turn keeps its place behind its equals.
    request.order = Math.max(request.order, oldest.key);
    request.sinceMs = Math.max(request.placedAtMs, oldest.event.atMs);
    this.ready.add(request);
  }

  #leaveReady(request: Request): void {
    this.ready.delete(request);
    this.#woken.delete(request);
  }

  #unblock(request: Request): void {
    if (this.#blocked.delete(request)) this.heads.delete(request);
  }

  #add(task: Task): void {
    const known = this.#requests.get(nameOf(task));
    if (known && this.#blocked.has(known)) this.blockages++;
    if (known) return;
    const request = newRequest(this.#state.ledger, task.config, task);
    // Watchers hear of a transaction's changes after all of them, so the task may have moved on.
    if (countWaiting(this.#state, request) === 0) return;
    this.#requests.set(nameOf(task), request);
    if (request.demand.isLiftedByJob) this.liftedByJob.add(request);
    this.#makeReady(request);
  }

  #dropIfServed(task: Task): void {
    const request = this.#requests.get(nameOf(task));
    if (!request || countWaiting(this.#state, request) > 0) return;
    this.#unblock(request);
    this.#leaveReady(request);
    this.#impossible.delete(request);
    this.liftedByJob.delete(request);
    this.#requests.delete(nameOf(task));
  }
}

const nameOf = ({ key, config, lineage }: Task): Config | number =>
  lineage.home === undefined ? config : key;
