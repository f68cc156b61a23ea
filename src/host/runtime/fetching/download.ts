/** Fetches one file over HTTP, and proves that it is the one that was meant. */
import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { Artifact } from '../../../model/artifacts.ts';
import { MINUTE, SECOND } from '../../../model/clock.ts';
import { Outage, Retryable } from '../../../protocol/causes.ts';
import { avoidingLinkLocal } from './link-local.ts';
import { retryAfterMs } from './retries.ts';

const MAX_REDIRECTS = 5;
const SILENCE_MS = 30 * SECOND;
const DEADLINE_MINUTES = 30;

const CAUSES: Readonly<Record<string, () => Error>> = {
  ECONNREFUSED: () => new Outage('nothing listens there'),
  ETIMEDOUT: () => new Outage('the server did not answer'),
  EHOSTUNREACH: () => new Outage('the server is out of reach'),
  ENETUNREACH: () => new Outage('the server is out of reach'),
  EAI_AGAIN: () => new Outage('the name server did not answer'),
  ECONNRESET: () => new Retryable('the server hung up before the end'),
  ENOTFOUND: () => new Error('no host has that name'),
};

export const TOO_LARGE = "the artifacts need more than the task's disk; raise resources.disk";

export async function download(
  { url, checksum }: Artifact,
  file: string,
  maxBytes: number,
  abandoned: AbortSignal,
): Promise<void> {
  const [algorithm = '', expected] = checksum.split(':');
  const hash = checksum === 'none' ? undefined : createHash(algorithm);
  const stop = new AbortController();
  const giveUp = (cause: Error): void => stop.abort(cause);
  const silence = setTimeout(
    giveUp,
    SILENCE_MS,
    new Outage(`no answer for ${SILENCE_MS / SECOND} seconds`),
  );
  const deadline = setTimeout(
    giveUp,
    DEADLINE_MINUTES * MINUTE,
    new Error(`it took over ${DEADLINE_MINUTES} minutes`),
  );
  abandoned.addEventListener('abort', () => stop.abort());
  async function* checked(response: IncomingMessage): AsyncGenerator<Buffer> {
    let bytes = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      silence.refresh();
      bytes += chunk.length;
      if (bytes > maxBytes) throw new Error(TOO_LARGE);
      hash?.update(chunk);
      yield chunk;
    }
  }
  try {
    const response = await get(new URL(url), stop.signal, MAX_REDIRECTS);
    if (Number(response.headers['content-length']) > maxBytes) throw new Error(TOO_LARGE);
    await pipeline(checked(response), createWriteStream(file, { flush: true }));
  } catch (error) {
    stop.signal.throwIfAborted();
    throw CAUSES[(error as NodeJS.ErrnoException).code ?? '']?.() ?? error;
  } finally {
    clearTimeout(silence);
    clearTimeout(deadline);
    stop.abort();
  }
  const found = hash?.digest('hex');
  if (found !== expected) throw new Error(`its checksum is ${algorithm}:${found}, not ${checksum}`);
}

/** Not `fetch`, which undoes a Content-Encoding and so changes what the checksum covers. */
async function get(url: URL, signal: AbortSignal, redirects: number): Promise<IncomingMessage> {
  const client = await (url.protocol === 'https:' ? import('node:https') : import('node:http'));
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const headers = { 'user-agent': 'boreal', 'accept-encoding': 'identity' };
    const lookup = avoidingLinkLocal(url);
    client.get(url, { signal, headers, lookup, agent: false }, resolve).on('error', reject);
  });
  const { statusCode = 0, headers } = response;
  if (statusCode === 200) return response;
  response.destroy();
  const answer = `the server answered HTTP ${statusCode}`;
  if (statusCode === 429 || statusCode >= 500) {
    throw new Outage(answer, retryAfterMs(headers['retry-after']));
  }
  if (statusCode < 300 || statusCode >= 400 || !headers.location) throw new Error(answer);
  if (redirects === 0) throw new Error(`the server redirected more than ${MAX_REDIRECTS} times`);
  return get(new URL(headers.location, url), signal, redirects - 1);
}
