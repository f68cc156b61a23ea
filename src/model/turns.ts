import type { Clock } from './clock.ts';
import { ensure } from './maps.ts';

const MAX_TURNS_PER_ROUND = 200;

/**
 * Gives any number of callers one slice of each round of the event loop between them, so that
 * their number delays only themselves. Tenants are served in rotation.
 */
export class Turns {
  readonly #clock: Clock;
  readonly #sliceMs: number;
  readonly #waiting = new Map<string, (() => void)[]>();
  #count = 0;
  #isPlanned = false;
  #sliceEndsAt: number | undefined;

  constructor(clock: Clock, sliceMs: number) {
    this.#clock = clock;
    this.#sliceMs = sliceMs;
  }

  /** Calls `go` at once if nobody waits and this round's slice is not used up. */
  take(go: () => void, tenant = ''): void {
    if (this.#count > 0) return this.later(go, tenant);
    const now = this.#clock.elapsed();
    if (this.#sliceEndsAt === undefined) {
      this.#sliceEndsAt = now + this.#sliceMs;
      this.#clock.soon(() => (this.#sliceEndsAt = undefined));
    }
    if (now < this.#sliceEndsAt) go();
    else this.later(go, tenant);
  }

  /** Calls `go` in a later round. */
  later(go: () => void, tenant = ''): void {
    ensure(this.#waiting, tenant, () => []).push(go);
    this.#count++;
    if (!this.#isPlanned) this.#scheduleRound();
  }

  /**
   * Each turn is a callback of its own. What follows from it at once, such as the rest of an async
   * function, then runs before the next turn, and so counts against the slice.
   */
  #scheduleRound(): void {
    this.#isPlanned = this.#count > 0;
    let left = Math.min(this.#count, MAX_TURNS_PER_ROUND);
    // What was taken at once in this round has come out of the same slice.
    let endsAt = this.#sliceEndsAt;
    const serve = (): void => {
      const now = this.#clock.elapsed();
      endsAt ??= now + this.#sliceMs;
      const go = now < endsAt ? this.#next() : undefined;
      if (--left === 0) this.#scheduleRound();
      go?.();
    };
    for (let i = left; i > 0; i--) this.#clock.soon(serve);
  }

  #next(): (() => void) | undefined {
    const [first] = this.#waiting;
    if (!first) return undefined;
    const [tenant, queue] = first;
    this.#waiting.delete(tenant);
    if (queue.length > 1) this.#waiting.set(tenant, queue);
    this.#count--;
    return queue.shift();
  }
}
