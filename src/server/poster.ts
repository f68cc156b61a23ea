/** Posts JSON to other people's services. No redirect is followed: it could lead anywhere. */
import { setMaxListeners } from 'node:events';
import { addAbortSignal, type Duplex } from 'node:stream';
import type { Agent, Dispatcher } from 'undici';
import { messageOf } from '../model/errors.ts';
import { formatDuration } from '../model/units.ts';

const MAX_ANSWER_BYTES = 64 * 1024;

/**
 * Connections that `stopped` cuts, even while they are being made, which a request's own signal does
 * not. Not with the `signal` of `net.connect`, which on Node 20 holds on to every closed socket.
 */
export async function agentUntil(
  stopped: AbortSignal,
  connectTimeoutMs: number,
  options: Agent.Options,
): Promise<Agent> {
  // Many servers never post, and need not load it.
  const { Agent, buildConnector } = await import('undici');
  const open = buildConnector({ timeout: connectTimeoutMs });
  setMaxListeners(0, stopped);
  return new Agent({
    ...options,
    // It returns its socket, though its type does not say so.
    connect: (to, done) => void addAbortSignal(stopped, open(to, done) as unknown as Duplex),
  });
}

export class Poster {
  readonly #timeoutMs: number;
  readonly #stopped: AbortSignal;
  #agent: Promise<Agent> | undefined;

  /** `timeoutMs` is for a whole exchange. `stopped` cuts every connection. */
  constructor(timeoutMs: number, stopped: AbortSignal) {
    this.#timeoutMs = timeoutMs;
    this.#stopped = stopped;
  }

  /** The caller must read the body, so that the connection can be used again. */
  async post(
    { origin, pathname, search }: URL,
    body: string,
    headers = {},
  ): Promise<Dispatcher.ResponseData> {
    this.#agent ??= agentUntil(this.#stopped, this.#timeoutMs, {
      headersTimeout: 0,
      bodyTimeout: 0,
      maxResponseSize: MAX_ANSWER_BYTES,
    });
    return (await this.#agent).request({
      origin,
      path: pathname + search,
      method: 'POST',
      headers: { ...headers, 'content-type': 'application/json' },
      body,
      signal: AbortSignal.timeout(this.#timeoutMs),
    });
  }

  /** Why a post failed, or the reading of its answer. */
  causeOf(error: unknown): string {
    const { name } = error as Error;
    if (name.endsWith('TimeoutError')) return `no answer within ${formatDuration(this.#timeoutMs)}`;
    if (name === 'ResponseExceededMaxSizeError')
      return `its answer is over ${MAX_ANSWER_BYTES} bytes`;
    return messageOf(error);
  }
}
