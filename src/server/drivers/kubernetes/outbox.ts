/** Hands statuses to the scheduler. It holds only the latest of each task, so the tasks bound it. */
import { ensure } from '../../../model/maps.ts';
import type { StatusUpdate } from '../../../model/status.ts';
import { MAX_UPDATES_PER_MESSAGE } from '../../../protocol/agent.ts';
import type { DriverListener } from '../../../scheduler/index.ts';

export class Outbox {
  readonly #listener: DriverListener;
  readonly #acknowledge: (update: StatusUpdate) => void;
  /** By host, and then by task. */
  readonly #unsent = new Map<string, Map<string, StatusUpdate>>();
  #flush: NodeJS.Immediate | undefined;
  #state: 'open' | 'paused' | 'closed' = 'open';

  constructor(listener: DriverListener, acknowledge: (update: StatusUpdate) => void) {
    this.#listener = listener;
    this.#acknowledge = acknowledge;
  }

  send(host: string, update: StatusUpdate): void {
    ensure(this.#unsent, host, () => new Map()).set(update.taskId, update);
    this.#flushSoon();
  }

  resume(): void {
    if (this.#state === 'paused') this.#state = 'open';
    this.#flushSoon();
  }

  close(): void {
    this.#state = 'closed';
    clearImmediate(this.#flush);
  }

  /** Else a batch that is enough to cause a pause would be sent again for ever. */
  #taken(host: string, update: StatusUpdate): void {
    const unsent = this.#unsent.get(host);
    if (unsent?.get(update.taskId) === update) unsent.delete(update.taskId);
    this.#acknowledge(update);
  }

  #flushSoon(): void {
    if (this.#state === 'open') this.#flush ??= setImmediate(() => this.#flushNow());
  }

  #flushNow(): void {
    this.#flush = undefined;
    for (const [host, unsent] of this.#unsent) {
      const source = { host, acknowledge: (update: StatusUpdate) => this.#taken(host, update) };
      while (unsent.size > 0) {
        const updates = [...unsent.values()].slice(0, MAX_UPDATES_PER_MESSAGE);
        // They may have been dropped, so they stay for after the pause.
        if (!this.#listener.statuses(source, updates)) {
          this.#state = 'paused';
          return;
        }
        for (const { taskId } of updates) unsent.delete(taskId);
      }
      this.#unsent.delete(host);
    }
  }
}
