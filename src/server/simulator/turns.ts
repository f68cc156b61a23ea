import { Refusal } from '../../model/errors.ts';
import { Shares } from '../../model/shares.ts';

const MAX_WAITING = 16;

export const calledOff = (): Refusal =>
  new Refusal('unavailable', 'The simulation was called off; ask again.');

type Release = () => void;

interface Waiter {
  readonly tenant: string;
  readonly start: (release: Release) => void;
}

/**
 * Lets a few simulations run while a few more wait, with a share of both for each tenant. One that
 * is cancelled leaves the queue at once.
 */
export class SimulationQueue {
  readonly #running: Shares;
  readonly #places = new Shares(MAX_WAITING);
  /** Oldest first. */
  readonly #waiting = new Set<Waiter>();

  constructor(maxRunning: number) {
    this.#running = new Shares(maxRunning);
  }

  /** Resolves with a function that ends the turn. */
  async take(tenant: string, signal: AbortSignal, onWait: () => void): Promise<Release> {
    if (signal.aborted) throw calledOff();
    if (this.#running.hasRoom(tenant)) return this.#begin(tenant);
    const leave = this.#places.take(tenant);
    if (!leave) {
      const busy = `${this.#waiting.size} simulations are waiting, and ${tenant} has its share of those`;
      throw new Refusal('too-many', `${busy}; try again, or raise simulations.maxRunning.`);
    }
    onWait();
    return new Promise<Release>((start, fail) => {
      const waiter = { tenant, start };
      this.#waiting.add(waiter);
      signal.addEventListener('abort', () => this.#waiting.delete(waiter) && fail(calledOff()));
    }).finally(leave);
  }

  #begin(tenant: string): Release {
    this.#running.add(tenant);
    return () => {
      this.#running.add(tenant, -1);
      // The tenant that has just had a turn lets the others go first.
      const isSame = (waiter: Waiter): number => Number(waiter.tenant === tenant);
      for (const waiter of [...this.#waiting].sort((a, b) => isSame(a) - isSame(b))) {
        if (!this.#running.hasRoom(waiter.tenant)) continue;
        this.#waiting.delete(waiter);
        waiter.start(this.#begin(waiter.tenant));
      }
    };
  }
}
