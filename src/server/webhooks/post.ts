/** One attempt at a delivery, as the Standard Webhooks specification has it. */
import { createHmac } from 'node:crypto';
import manifest from '../../../package.json' with { type: 'json' };
import { SECOND } from '../../model/clock.ts';
import type { Poster } from '../poster.ts';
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
  const own = Object.entries(hook.headers).map(([name, value]) => [name.toLowerCase(), value]);
  return {
    'user-agent': `Boreal/${manifest.version}`,
    ...Object.fromEntries(own),
    'webhook-id': id,
    'webhook-timestamp': timestamp,
    'webhook-signature': hook.secrets.map(sign).join(' '),
  };
}

/** Seconds, or a date. */
function retryAfterMsIn(text: string): number {
  return (/^\d+$/.test(text) ? Number(text) * SECOND : Date.parse(text) - Date.now()) || 0;
}

export async function post(
  poster: Poster,
  hook: WebhookSettings,
  id: string,
  body: string,
): Promise<Attempt> {
  try {
    const response = await poster.post(new URL(hook.url), body, headersFor(hook, id, body));
    // The status is the answer, whatever becomes of the body.
    await response.body.dump();
    const status = response.statusCode;
    if (status >= 200 && status < 300) return { result: 'delivered' };
    if (status === 410) return { result: 'gone' };
    const retryAfterMs = retryAfterMsIn(String(response.headers['retry-after']));
    return { result: 'failed', cause: `HTTP ${status}`, retryAfterMs };
  } catch (error) {
    return { result: 'failed', cause: poster.causeOf(error), retryAfterMs: 0 };
  }
}
