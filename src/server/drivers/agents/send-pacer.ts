/** Sending may take about one part in this many of the time. */
const REST_PER_SENDING = 20;
export const MAX_REST_MS = 100;
/** A timer cannot wait less than this, and a quiet cluster should not wait at all. */
const MIN_REST_MS = 3;
const SENDERS_PER_SLICE = 100;

interface Sender {
  flush(): void;
}

/**
 * A message costs about the same whether it holds one command or a hundred. So commands leave at
 * once on a quiet cluster, and on a busy one they gather for a moment and leave in fewer messages.
 */
export class SendPacer {
  #waiting: Sender[] = [];
  #restsUntil = 0;

  readonly flushSoon = (sender: Sender): void => {
    if (this.#waiting.push(sender) > 1) return;
    const restMs = this.#restsUntil - performance.now();
    if (restMs < MIN_REST_MS) queueMicrotask(() => this.#flushSome(0));
    else setTimeout(() => this.#flushSome(0), restMs).unref();
  };

  flushAll(): void {
    for (const sender of this.#waiting.splice(0)) sender.flush();
  }

  #flushSome(spentMs: number): void {
    const startedAt = performance.now();
    for (const sender of this.#waiting.splice(0, SENDERS_PER_SLICE)) sender.flush();
    const endedAt = performance.now();
    const totalMs = spentMs + endedAt - startedAt;
    if (this.#waiting.length > 0) setImmediate(() => this.#flushSome(totalMs));
    else {
      // Pauses that are too short for a timer accumulate, or a steady trickle would never be
      // batched.
      const owedMs = Math.max(0, this.#restsUntil - endedAt) + REST_PER_SENDING * totalMs;
      this.#restsUntil = endedAt + Math.min(MAX_REST_MS, owedMs);
    }
  }
}
