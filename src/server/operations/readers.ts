/** Keeps readers of streams, however many or slow, from delaying the scheduler. */
import type { Clock } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';
import { Shares } from '../../model/shares.ts';
import { Turns } from '../../model/turns.ts';

/** All readers together get this much of each round of the event loop, beside the scheduler's slice. */
const SLICE_MS = 2;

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
  readonly #turns: Turns;
  readonly #open: Shares;

  constructor(clock: Clock, settings: ReaderSettings) {
    this.#clock = clock;
    this.#settings = settings;
    this.#turns = new Turns(clock, SLICE_MS);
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
      this.#turns.later(() => {
        try {
          resolve(work());
        } catch (error) {
          reject(error);
        }
      });
    });
  }

  /** When a reader that is told something now is next due a heartbeat. */
  heartbeatDueAt(): number {
    return this.#clock.elapsed() + this.#settings.heartbeatMs;
  }

  isDue(dueAt: number): boolean {
    return this.#clock.elapsed() >= dueAt;
  }

  /** Waits until a change is signalled, a heartbeat is due, or the reader is gone. */
  wait(changeSignal: ChangeSignal, dueAt: number, gone: AbortSignal): Promise<void> {
    if (gone.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        cancel();
        changeSignal.waiting.delete(wake);
        gone.removeEventListener('abort', wake);
        resolve();
      };
      const cancel = this.#clock.after(Math.max(1, dueAt - this.#clock.elapsed()), wake);
      changeSignal.waiting.add(wake);
      gone.addEventListener('abort', wake);
    });
  }
}

/** A reader is woken once, however many changes follow, and then fetches them itself. */
export class ChangeSignal {
  readonly waiting = new Set<() => void>();

  notify(): void {
    if (this.waiting.size > 0) for (const wake of this.waiting) wake();
  }
}
