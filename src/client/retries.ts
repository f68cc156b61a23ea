/** When a request is sent again to the same cluster. failover.ts chooses the server. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../model/clock.ts';
import type { Refusal } from '../model/errors.ts';
import { RETRY_FOR_MS, Undelivered } from './failover.ts';
import { isRefusal } from './refusals.ts';

const MAX_TRIES = 5;
const FIRST_PAUSE_MS = 100;

/** A request that was answered 429 has done nothing, so it may be sent again. */
export async function withRetries<T>(request: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await request();
    } catch (error) {
      const isBusy = isRefusal(error, 'too-many');
      if (!isBusy || tries === MAX_TRIES) throw error;
    }
    // An abort only cuts the pause short: the next try reports it.
    await sleep(SECOND * (1 + Math.random() / 2), undefined, { signal }).catch(() => undefined);
  }
}

/**
 * For a write with an idempotency key, which acts once however often it is sent. Once an answer has
 * been lost, it also waits for a server that is restarting.
 */
export async function untilAnswered<T>(
  request: () => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  let doubt: Refusal | undefined;
  let lost = 0;
  let giveUpAt: number | undefined;
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, SECOND)) {
    try {
      return await request();
    } catch (error) {
      if (!isRefusal(error, 'unavailable') && !isRefusal(error, 'too-many')) throw error;
      if (error.code === 'unavailable' && !(error instanceof Undelivered)) {
        doubt = error;
        lost++;
      }
      if (!doubt) throw error;
    }
    giveUpAt ??= performance.now() + RETRY_FOR_MS;
    // Throw the first failure. A later one would wrongly say that nothing was done.
    if (lost === MAX_TRIES || signal?.aborted || performance.now() > giveUpAt) throw doubt;
    await sleep(pauseMs);
  }
}
