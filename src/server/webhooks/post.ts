/** One attempt at a delivery, as the Standard Webhooks specification has it. */
import { createHmac } from 'node:crypto';
import { request as httpRequest, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { finished } from 'node:stream/promises';
import manifest from '../../../package.json' with { type: 'json' };
import { SECOND } from '../../model/clock.ts';
import { messageOf } from '../../model/errors.ts';
import { formatDuration } from '../../model/units.ts';
import type { WebhookSettings } from './settings.ts';

export type Attempt =
  | { readonly result: 'delivered' }
  /** The receiver wants no more. */
  | { readonly result: 'gone' }
  | { readonly result: 'failed'; readonly cause: string; readonly retryAfterMs: number };

function headersFor(hook: WebhookSettings, id: string, body: string): Record<string, string> {
  const timestamp = String(Math.floor(Date.now() / SECOND));
  const sign = (secret: Buffer): string =>
    `v1,${createHmac('sha256', secret).update(`${id}.${timestamp}.${body}`).digest('base64')}`;
  return {
    'user-agent': `Boreal/${manifest.version}`,
    ...hook.headers,
    'content-type': 'application/json',
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': hook.secrets.map(sign).join(' '),
  };
}

/** Seconds, or a date. */
function retryAfterMsIn({ headers }: IncomingMessage): number {
  const text = headers['retry-after'] ?? '';
  return (/^\d+$/.test(text) ? Number(text) * SECOND : Date.parse(text) - Date.now()) || 0;
}

/** Follows no redirect: the operator's list is the only source of URLs. */
export async function post(
  hook: WebhookSettings,
  id: string,
  body: string,
  signal: AbortSignal,
): Promise<Attempt> {
  let timer: NodeJS.Timeout | undefined;
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const url = new URL(hook.url);
      const request = url.protocol === 'https:' ? httpsRequest : httpRequest;
      const headers = headersFor(hook, id, body);
      const outgoing = request(url, { method: 'POST', headers, signal }, resolve);
      const giveUp = (): unknown =>
        outgoing.destroy(new Error(`no answer within ${formatDuration(hook.timeout)}`));
      timer = setTimeout(giveUp, hook.timeout);
      outgoing.on('error', reject).end(body);
    });
    // The status is the answer. The body is read only so that the connection can be used again.
    await finished(response.resume()).catch(() => {});
    const status = response.statusCode ?? 0;
    if (status >= 200 && status < 300) return { result: 'delivered' };
    if (status === 410) return { result: 'gone' };
    return { result: 'failed', cause: `HTTP ${status}`, retryAfterMs: retryAfterMsIn(response) };
  } catch (error) {
    return { result: 'failed', cause: messageOf(error), retryAfterMs: 0 };
  } finally {
    clearTimeout(timer);
  }
}
