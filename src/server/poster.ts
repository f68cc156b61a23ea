/** Posts JSON to other people's services. No redirect is followed: it could lead anywhere. */
import { setMaxListeners } from 'node:events';
import { addAbortSignal, type Duplex } from 'node:stream';
import type { Agent, Dispatcher } from 'undici';
import { messageOf } from '../model/errors.ts';
import { formatDuration } from '../model/units.ts';

const MAX_ANSWER_BYTES = 64 * 1024;

export class Poster {
  readonly #timeoutMs: number;
  readonly #stopped: AbortSignal;
  #agent: Agent | undefined;

  /** `timeoutMs` is for a whole exchange. `stopped` cuts every connection. */
  constructor(timeoutMs: number, stopped: AbortSignal) {
    this.#timeoutMs = timeoutMs;
    this.#stopped = stopped;
    setMaxListeners(0, stopped);
  }

  /** The caller must read the body, so that the connection can be used again. */
  async post(url: URL, body: string, headers = {}): Promise<Dispatcher.ResponseData> {
    // Many servers never post, and need not load it.
    const { Agent, buildConnector, request } = await import('undici');
    if (!this.#agent) {
      // A request's own signal has no effect until there is a connection.
      const open = buildConnector({ timeout: this.#timeoutMs });
      this.#agent = new Agent({
        // Not the connector's `signal`, which on Node 20 holds on to every closed socket.
        connect: (to, done) => addAbortSignal(this.#stopped, open(to, done) as unknown as Duplex),
        headersTimeout: 0,
        bodyTimeout: 0,
        maxResponseSize: MAX_ANSWER_BYTES,
      });
    }
    return request(url, {
      dispatcher: this.#agent,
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
    const isTooLong = name === 'ResponseExceededMaxSizeError';
    return isTooLong ? `its answer is over ${MAX_ANSWER_BYTES} bytes` : messageOf(error);
  }
}
