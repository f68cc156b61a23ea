/** Which blocked requests are at the head of the queue, and so may hold room. */
import { HOUR } from '../../model/clock.ts';
import { ensure } from '../../model/maps.ts';
import type { Config } from '../../model/task.ts';
import type { Ledger } from '../state/ledger.ts';
import { compareTurns, FairQueue, OVERDUE_MS, type Turn } from './fair-queue.ts';
import type { Request } from './request.ts';

/** A role's oldest request goes before its shorter ones once this many of those have started. */
const MAX_PASSES = 20;
/**
 * A gang's hold leaves many hosts idle, and keeps other gangs from holding any. So one that will run
 * for longer than this first waits for twice the excess, or until so many others have started.
 */
const LONG_RUN_MS = HOUR;
const MAX_PASSES_OF_LONG_GANG = 50;

const pools = new WeakMap<Config, string>();

/** Requests of one pool want the same hosts. Each pool has a head, or GPU jobs would wait for others' turns. */
export function poolOf(config: Config): string {
  return ensure(pools, config, ({ spec }) => {
    const matches = Object.entries(spec.constraints)
      .filter(([, constraint]) => constraint.in ?? constraint.notIn)
      .map(([attribute, constraint]) =>
        JSON.stringify([attribute, constraint.in, constraint.notIn]),
      );
    return `${spec.resources.gpu > 0} ${matches.sort().join()}`;
  });
}

export class Heads {
  readonly #ledger: Ledger;
  readonly #pools = new Map<string, FairQueue>();
  /** Long gangs that may not hold room yet. */
  readonly #early = new Set<Request>();
  #allStarts = 0;
  /** By role: its starts, and their count when a request that was passed over last started. */
  readonly #starts = new Map<string, { count: number; servedAt: number }>();
  /** The counts of starts when it was first blocked, or last had a task placed. */
  readonly #waitsFrom = new WeakMap<Request, { readonly all: number; readonly ofRole: number }>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  add(request: Request): void {
    ensure(this.#waitsFrom, request, () => ({
      all: this.#allStarts,
      ofRole: this.#startsOf(request).count,
    }));
    if (this.holdsFromMs(request) > this.#ledger.clock.now()) return void this.#early.add(request);
    const newPool = (): FairQueue => new FairQueue(this.#ledger, this.#isPassedOver);
    ensure(this.#pools, poolOf(request.config), newPool).add(request);
  }

  delete(request: Request): void {
    this.#early.delete(request);
    const name = poolOf(request.config);
    const pool = this.#pools.get(name);
    pool?.delete(request);
    if (pool?.size === 0) this.#pools.delete(name);
  }

  /** The first of each pool, in order, when that may change by time alone, and how many it compared. */
  all(): { heads: Turn[]; changesAtMs: number; looks: number } {
    let changesAtMs = Infinity;
    let looks = this.#early.size;
    for (const request of this.#early) {
      const fromMs = this.holdsFromMs(request);
      if (fromMs > this.#ledger.clock.now()) changesAtMs = Math.min(changesAtMs, fromMs);
      else if (this.#early.delete(request)) this.add(request);
    }
    for (const pool of this.#pools.values()) looks += pool.laneCount;
    const heads = Array.from(this.#pools.values(), (pool) => pool.next()!).sort(compareTurns);
    return { heads, changesAtMs, looks };
  }

  /** When it may first hold room, at the latest. */
  holdsFromMs(request: Request): number {
    const { config, gang, sinceMs } = request;
    const passes = this.#allStarts - (this.#waitsFrom.get(request)?.all ?? this.#allStarts);
    if (!gang || passes >= MAX_PASSES_OF_LONG_GANG || this.#ledger.backfills.has(config)) return 0;
    const excessMs = (this.#ledger.estimates.runMs(config) ?? 0) - LONG_RUN_MS;
    return excessMs > 0 ? sinceMs + Math.min(2 * excessMs, OVERDUE_MS) : 0;
  }

  /** A gang is one start. */
  noteStarts(request: Request, count: number, hadHold: boolean): void {
    const starts = this.#startsOf(request);
    const isServed = hadHold && this.#isPassedOver(request);
    starts.count += count;
    this.#allStarts += count;
    // Or all of a long queue would be passed over together, and short jobs would never go early.
    if (isServed) starts.servedAt = starts.count;
    this.#waitsFrom.delete(request);
  }

  readonly #isPassedOver = (request: Request): boolean => {
    const { count, servedAt } = this.#startsOf(request);
    return count - Math.max(servedAt, this.#waitsFrom.get(request)?.ofRole ?? count) >= MAX_PASSES;
  };

  #startsOf({ demand }: Request): { count: number; servedAt: number } {
    return ensure(this.#starts, demand.role, () => ({ count: 0, servedAt: 0 }));
  }
}
