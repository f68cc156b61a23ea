/** Finds the leader among several servers, and waits out a change of leader. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../model/clock.ts';
import { Refusal } from '../model/errors.ts';
import type { LeadershipStatus } from '../protocol/leadership.ts';
import type { Endpoint } from './endpoint.ts';
import { isRefusal } from './refusals.ts';

/** Longer than a leader's lease plus the time that its successor takes to load. */
export const RETRY_FOR_MS = 20 * SECOND;
const PAUSE_MS = 100;
const SURVEY_TIMEOUT_MS = 2 * SECOND;
/** How long to wait for a reply before asking the servers whether there is a new leader. */
const REPLY_WAIT_MS = 2 * SECOND;

/** The request reached no leader, so nothing was done. */
export class Undelivered extends Refusal {
  /** Whether a server said so, which means that a leader can be expected. */
  readonly isElecting: boolean;

  constructor({ message }: Refusal, isElecting: boolean) {
    super('unavailable', message);
    this.isElecting = isElecting;
  }
}

export interface ClusterCall<T> {
  /** Only a read is sent again from here after it may have arrived. For writes, see retries.ts. */
  readonly isRead: boolean;
  readonly signal: AbortSignal | undefined;
  /** Sends it to `endpoint.url`. */
  attempt(signal: AbortSignal | undefined): Promise<T>;
  /** Undefined if the server does not answer. */
  leadershipOf(url: string, signal: AbortSignal): Promise<LeadershipStatus | undefined>;
}

type Choice = LeadershipStatus & { readonly url: string };

/** The best informed of the servers that have answered by the time that a leader has, or all have. */
async function survey(
  urls: readonly string[],
  call: ClusterCall<unknown>,
): Promise<Choice | undefined> {
  const heard: Choice[] = [];
  let timer: NodeJS.Timeout | undefined;
  await new Promise((enough) => {
    // This is also what keeps the process alive meanwhile.
    timer = setTimeout(enough, SURVEY_TIMEOUT_MS);
    const answers = urls.map(async (url) => {
      const leadershipStatus = await call.leadershipOf(url, AbortSignal.timeout(SURVEY_TIMEOUT_MS));
      if (leadershipStatus) heard.push({ ...leadershipStatus, url });
      if (leadershipStatus?.role === 'leader') enough(undefined);
    });
    void Promise.all(answers).then(enough);
  });
  clearTimeout(timer);
  const rank = ({ epoch = 0, role }: Choice): number => 2 * epoch + Number(role === 'leader');
  return heard.sort((a, b) => rank(b) - rank(a))[0];
}

/** Points the endpoint at the best server. False if none answers. */
async function choose(endpoint: Endpoint, call: ClusterCall<unknown>): Promise<boolean> {
  const choice = await survey(endpoint.urls, call);
  endpoint.url = choice?.url ?? endpoint.url;
  endpoint.epoch = choice?.epoch;
  return choice !== undefined;
}

/** A leader that is paused or cut off does not hang up, so the attempt ends when it is replaced. */
async function attemptWatching<T>(endpoint: Endpoint, call: ClusterCall<T>): Promise<T> {
  const { urls, epoch = 0 } = endpoint;
  const replaced = new AbortController();
  let waiting = true;
  const look = async (): Promise<void> => {
    const latest = await survey(urls, call);
    if (waiting && (latest?.epoch ?? 0) > epoch) replaced.abort(new Error('it no longer leads'));
    else if (waiting) timer.refresh();
  };
  const timer = setTimeout(() => void look(), REPLY_WAIT_MS);
  try {
    return await call.attempt(
      call.signal ? AbortSignal.any([call.signal, replaced.signal]) : replaced.signal,
    );
  } finally {
    waiting = false;
    clearTimeout(timer);
  }
}

export async function deliver<T>(endpoint: Endpoint, call: ClusterCall<T>): Promise<T> {
  const hasChoice = endpoint.urls.length > 1;
  const giveUpAt = performance.now() + RETRY_FOR_MS;
  if (hasChoice && endpoint.epoch === undefined) await choose(endpoint, call);
  for (;;) {
    const { url, epoch } = endpoint;
    try {
      return await (hasChoice ? attemptWatching(endpoint, call) : call.attempt(call.signal));
    } catch (error) {
      const isOutage = isRefusal(error, 'unavailable');
      if (!isOutage || call.signal?.aborted || performance.now() > giveUpAt) throw error;
      await sleep(PAUSE_MS);
      const someAnswer = hasChoice && (await choose(endpoint, call));
      const mayRepeat =
        error instanceof Undelivered
          ? error.isElecting || someAnswer
          : call.isRead && someAnswer && (endpoint.url !== url || endpoint.epoch !== epoch);
      if (!mayRepeat) throw error;
    }
  }
}
