import type { StatusUpdate } from '../../model/status.ts';
import { type AgentMessage, MAX_UPDATES_PER_MESSAGE } from '../../protocol/agent.ts';

type Send = (message: AgentMessage) => void;

interface Unacknowledged {
  readonly update: StatusUpdate;
  /** The delivery of the same task's previous update. */
  readonly follows: number | undefined;
  sentAtBeat: number;
}

const BEATS_BEFORE_RESEND = 2;

// From the clock, so that an acknowledgement meant for an earlier run of the agent matches nothing.
let lastDelivery = Date.now() * 1000;

/**
 * Sends statuses in order, one message for each turn of the event loop, and repeats them until they
 * are acknowledged. It holds at most three for each task that the server has launched here.
 */
export class Outbox {
  readonly #unacknowledged = new Map<number, Unacknowledged>();
  #due: StatusUpdate[] = [];
  #send: Send | undefined;
  #beats = 0;

  /**
   * Returns the delivery, to be given as `follows` with the task's next update. An update takes
   * the place of the one that it follows if their state is the same.
   */
  deliver(status: StatusUpdate, follows?: number): number {
    const delivery = ++lastDelivery;
    const update = { delivery, ...status };
    const previous = follows === undefined ? undefined : this.#unacknowledged.get(follows);
    const replaces = follows !== undefined && previous?.update.state === status.state;
    if (replaces) this.#unacknowledged.delete(follows);
    const earlier = replaces ? previous.follows : follows;
    this.#unacknowledged.set(delivery, { update, follows: earlier, sentAtBeat: this.#beats });
    this.sendOnce(update);
    return delivery;
  }

  /**
   * For the answer to a question. It is not repeated, since the server asks again if it is lost.
   */
  sendOnce(update: StatusUpdate): void {
    if (this.#send && this.#due.push(update) === 1) setImmediate(() => this.#flush());
  }

  /** Also settles the task's earlier updates, which would otherwise be repeated out of order. */
  acknowledge(delivery: number): StatusUpdate | undefined {
    const entry = this.#unacknowledged.get(delivery);
    this.#unacknowledged.delete(delivery);
    if (entry?.follows !== undefined) this.acknowledge(entry.follows);
    return entry?.update;
  }

  connect(send: Send): void {
    this.#send = send;
    for (const entry of this.#unacknowledged.values()) this.#resend(entry);
  }

  disconnect(): void {
    this.#send = undefined;
    this.#due = [];
  }

  /** Called once in each heartbeat period. */
  beat(): void {
    this.#beats++;
    for (const entry of this.#unacknowledged.values()) {
      if (this.#beats - entry.sentAtBeat >= BEATS_BEFORE_RESEND) this.#resend(entry);
    }
  }

  #resend(entry: Unacknowledged): void {
    entry.sentAtBeat = this.#beats;
    this.sendOnce(entry.update);
  }

  #flush(): void {
    while (this.#due.length > 0) {
      const updates = this.#due.splice(0, MAX_UPDATES_PER_MESSAGE);
      this.#send?.({ type: 'statuses', updates });
    }
  }
}
