/** Replies as server-sent events. */
import { pipeline } from 'node:stream/promises';
import type { FastifyReply } from 'fastify';
import { MINUTE } from '../../model/clock.ts';
import type { Sent } from './stream-reply.ts';

export const EVENT_STREAM = 'text/event-stream';
/** A reader that reads nothing for this long is disconnected. It is above the longest heartbeat. */
const STALLED_MS = 2 * MINUTE;
const RECONNECT_MS = 1000;

/** Named rather than a comment, which a browser would hide from the page. */
export function heartbeat(cursor?: string): string {
  return `event: heartbeat\n${cursor ? `id: ${cursor}\n` : ''}data: {}\n\n`;
}

/** Takes the next piece of `text` only once the reader has made room for it. */
export async function sendEvents(reply: FastifyReply, text: AsyncIterable<string>): Promise<Sent> {
  const { raw } = reply.hijack();
  raw.setTimeout(STALLED_MS, () => raw.destroy());
  raw.writeHead(200, {
    'content-type': EVENT_STREAM,
    'cache-control': 'no-store',
    'x-content-type-options': 'nosniff',
    // Or nginx would hold events back until it had a buffer full.
    'x-accel-buffering': 'no',
  });
  raw.write(`retry: ${RECONNECT_MS}\n`);
  await pipeline(text, raw).catch(() => {});
  return 'sent';
}
