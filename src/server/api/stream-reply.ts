import { pipeline } from 'node:stream/promises';
import type { FastifyReply } from 'fastify';
import { SECOND } from '../../model/clock.ts';

/** Finds a reader that has vanished while the stream is quiet. */
const KEEP_ALIVE_MS = 30 * SECOND;

export const JSON_LINES = 'application/x-ndjson';

/** The result of a handler that has written its reply itself. */
export type Sent = 'sent';

/** Aborts when the reader hangs up, or is hung up on. */
export function whenGone({ raw }: FastifyReply): AbortSignal {
  const gone = new AbortController();
  if (raw.destroyed) gone.abort();
  else raw.once('close', () => gone.abort());
  return gone.signal;
}

export async function sendStream(
  reply: FastifyReply,
  chunks: AsyncIterable<Uint8Array>,
  type = 'application/octet-stream',
): Promise<Sent> {
  // The headers go now: the stream may be silent for a long time.
  reply.hijack();
  reply.raw.socket?.setKeepAlive(true, KEEP_ALIVE_MS);
  reply.raw.writeHead(200, { 'content-type': type, 'x-content-type-options': 'nosniff' });
  reply.raw.flushHeaders();
  // Either side going away ends the other, and a reader sees a cut stream as cut.
  await pipeline(chunks, reply.raw).catch(() => {});
  return 'sent';
}
