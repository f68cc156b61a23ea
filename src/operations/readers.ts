/** What keeps those who follow the cluster, however many or slow, out of the scheduler's way. */
import type { Clock } from '../model/clock.ts';
import { Refusal } from '../model/errors.ts';
import { Shares } from '../model/shares.ts';

/** All readers together get this much of each round of the event loop, beside the scheduler's slice. */
const SLICE_MS = 2;
const MAX_TURNS_PER_ROUND = 200;

export interface ReaderSettings {
  readonly maxReaders: number;
  readonly heartbeatMs: number;
}

export interface Reader {
  /** Whose share of the streams it uses. */
  readonly tenant: string;
  readonly gone: AbortSignal;
}

export class Readers {
  readonly #clock: Clock;
  readonly #settings: ReaderSettings;
  readonly #turns: (() => void)[] = [];
  readonly #open: Shares;
  #isPlanned = false;

  constructor(clock: Clock, settings: ReaderSettings) {
    this.#clock = clock;
    this.#settings = settings;
    this.#open = new Shares(settings.maxReaders);
  }

  get count(): number {
    return this.#open.total;
  }

  /** Counts one more reader until it is `gone`, or refuses it. */
  admit({ tenant, gone }: Reader): void {
    const open = this.#open;
    const release = open.take(tenant);
    if (!release) {
      throw new Refusal(
        'unavailable',
        `${open.total} streams are open already, and ${tenant} has its share of ${open.heldBy(tenant)}; close one, or raise events.maxReaders.`,
      );
    }
    if (gone.aborted) release();
    else gone.addEventListener('abort', release, { once: true });
  }

  /** Does about a millisecond of work for a reader, once those before it have had theirs. */
  inTurn<T>(work: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#turns.push(() => {
        try {
          resolve(work());
        } catch (error) {
          reject(error);
        }
      });
      if (!this.#isPlanned) this.#planRound();
    });
  }

  /** When a reader that is told something now is next due a heartbeat. */
  heartbeatDueAt(): number {
    return this.#clock.elapsed() + this.#settings.heartbeatMs;
  }

  isDue(dueAt: number): boolean {
    return this.#clock.elapsed() >= dueAt;
  }

  /** Waits until the bell rings, a heartbeat is due, or the reader is gone. */
  wait(bell: Bell, dueAt: number, gone: AbortSignal): Promise<void> {
    if (gone.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel();
        bell.waiting.delete(wake);
        gone.removeEventListener('abort', wake);
        resolve();
      };
      const cancel = this.#clock.after(Math.max(1, dueAt - this.#clock.elapsed()), wake);
      bell.waiting.add(wake);
      gone.addEventListener('abort', wake);
    });
  }

  /**
   * Each turn is a callback of its own. What a reader does with the result, such as writing it to a
   * socket, then runs before the next turn, and so counts against the slice.
   */
  #planRound(): void {
    this.#isPlanned = this.#turns.length > 0;
    let left = Math.min(this.#turns.length, MAX_TURNS_PER_ROUND);
    let endAt: number | undefined;
    const serve = (): void => {
      const now = this.#clock.elapsed();
      endAt ??= now + SLICE_MS;
      if (now < endAt) this.#turns.shift()?.();
      if (--left === 0) this.#planRound();
    };
    for (let i = left; i > 0; i--) this.#clock.soon(serve);
  }
}

/** A reader is woken once, however many changes follow, and then fetches them itself. */
export class Bell {
  readonly waiting = new Set<() => void>();

  ring(): void {
    if (this.waiting.size > 0) for (const wake of this.waiting) wake();
  }
}
