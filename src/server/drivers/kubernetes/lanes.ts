/** Works on a few items at a time, never twice at once on the same, and until the work succeeds. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../../../model/clock.ts';

const RETRY_MS = SECOND;

export class Lanes<T> {
  readonly #width: number;
  readonly #work: (item: T) => Promise<void>;
  readonly #outcome: (error: unknown) => void;
  /** Oldest first. Each item is here once, however often it is added. */
  readonly #waiting = new Set<T>();
  /** Whether each was added again meanwhile. */
  readonly #active = new Map<T, boolean>();
  #closed = false;

  /** `outcome` hears of each failure, and is given undefined for each success. */
  constructor(width: number, work: (item: T) => Promise<void>, outcome: (error: unknown) => void) {
    this.#width = width;
    this.#work = work;
    this.#outcome = outcome;
  }

  add(item: T): void {
    if (this.#active.has(item)) this.#active.set(item, true);
    else if (this.#active.size < this.#width) void this.#run(item);
    else this.#waiting.add(item);
  }

  close(): void {
    this.#closed = true;
  }

  async #run(first: T): Promise<void> {
    for (let item: T | undefined = first; item !== undefined && !this.#closed; ) {
      this.#active.set(item, false);
      try {
        await this.#work(item);
        if (!this.#closed) this.#outcome(undefined);
      } catch (error) {
        if (!this.#closed) this.#outcome(error);
        this.#active.set(item, true);
        await sleep(RETRY_MS, 0, { ref: false });
      }
      if (this.#active.get(item)) this.#waiting.add(item);
      this.#active.delete(item);
      [item] = this.#waiting;
      if (item !== undefined) this.#waiting.delete(item);
    }
  }
}
