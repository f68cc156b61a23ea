/** Which blocked requests are at the head of the queue, and so may hold room. */
import { ensure } from '../../model/maps.ts';
import type { Config } from '../../model/task.ts';
import type { Ledger } from '../state/ledger.ts';
import { compareTurns, FairQueue, type Turn } from './fair-queue.ts';
import type { Request } from './request.ts';

/** A role's oldest request goes before its shorter ones once this many of those have started. */
const MAX_PASSES = 20;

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
  /** By role: its starts, and their count when a request that was passed over last started. */
  readonly #starts = new Map<string, { count: number; servedAt: number }>();
  /** Its role's starts when it was first blocked, or last had a task placed. */
  readonly #waitsFrom = new WeakMap<Request, number>();

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  add(request: Request): void {
    ensure(this.#waitsFrom, request, () => this.#startsOf(request).count);
    const newPool = (): FairQueue => new FairQueue(this.#ledger, this.#isPassedOver);
    ensure(this.#pools, poolOf(request.config), newPool).add(request);
  }

  delete(request: Request): void {
    const name = poolOf(request.config);
    const pool = this.#pools.get(name);
    pool?.delete(request);
    if (pool?.size === 0) this.#pools.delete(name);
  }

  /** How many turns `all` compares. */
  get laneCount(): number {
    return [...this.#pools.values()].reduce((sum, pool) => sum + pool.laneCount, 0);
  }

  /** The first of each pool, in order. */
  all(): Turn[] {
    return [...this.#pools.values()].map((pool) => pool.next()!).sort(compareTurns);
  }

  noteStarts(request: Request, count: number, hadHold: boolean): void {
    const starts = this.#startsOf(request);
    const isServed = hadHold && this.#isPassedOver(request);
    starts.count += count;
    // Or all of a long queue would be passed over together, and short jobs would never go early.
    if (isServed) starts.servedAt = starts.count;
    this.#waitsFrom.delete(request);
  }

  readonly #isPassedOver = (request: Request): boolean => {
    const { count, servedAt } = this.#startsOf(request);
    return count - Math.max(servedAt, this.#waitsFrom.get(request) ?? count) >= MAX_PASSES;
  };

  #startsOf({ demand }: Request): { count: number; servedAt: number } {
    return ensure(this.#starts, demand.role, () => ({ count: 0, servedAt: 0 }));
  }
}
