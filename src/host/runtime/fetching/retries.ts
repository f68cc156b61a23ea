import { MINUTE, SECOND } from '../../../model/clock.ts';
import { Retryable } from '../../../protocol/causes.ts';
import { pause } from '../waiting.ts';

/** Short, as the task holds room meanwhile. The server waits out a longer outage with new tasks. */
const DELAYS_MS = [125, 250, 500, 1000];
const MAX_RETRY_AFTER_MS = MINUTE;

export async function withRetries<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (const delayMs of DELAYS_MS) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Retryable)) throw error;
      await pause(Math.max(delayMs, Math.min(error.retryAfterMs, MAX_RETRY_AFTER_MS)), signal);
      signal.throwIfAborted();
    }
  }
  return attempt();
}

/** The header is a number of seconds or a date. 0 if it is neither. */
export function retryAfterMs(header = '', nowMs = Date.now()): number {
  const ms = /^\d+$/.test(header) ? Number(header) * SECOND : Date.parse(header) - nowMs;
  return ms > 0 ? ms : 0;
}
