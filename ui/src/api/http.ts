/** The console's one way to the server: the public API, as any other client sees it. */
import type { Problem } from '../../../src/protocol/rest.ts';
import { cell, storedCell } from '../lib/cell.ts';
import { type Query, queryString } from '../lib/params.ts';
import { pause } from '../lib/pause.ts';

/** The half of a session that is not in its cookie. */
export const proof = storedCell('boreal.proof');
/** Whether the server ended the session, rather than the person. */
export const wasTurnedAway = cell(false);

class ApiError extends Error {
  /** 0 if the server was not reached. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export const hasStatus = (error: unknown, status: number): boolean =>
  error instanceof ApiError && error.status === status;

export interface Call {
  readonly method?: 'GET' | 'POST' | 'PUT' | 'DELETE';
  readonly query?: Query;
  readonly body?: object;
  readonly headers?: Record<string, string>;
  readonly signal?: AbortSignal;
}

async function errorOf(response: Response): Promise<ApiError> {
  // A proxy's error page is no problem document.
  const problem: Partial<Problem> = await response.json().catch(() => ({}));
  return new ApiError(response.status, problem.detail ?? `The server answered ${response.status}.`);
}

export async function send(path: string, call: Call = {}): Promise<Response> {
  const { method, query = {}, body, signal } = call;
  const sent = proof.get();
  const headers = {
    ...(sent && { 'boreal-proof': sent }),
    ...(body && { 'content-type': 'application/json' }),
    ...call.headers,
  };
  const request = {
    method,
    headers,
    signal,
    body: JSON.stringify(body),
    cache: 'no-store',
  } as const;
  const response = await fetch(`/v1${path}${queryString(query)}`, request).catch(() => {
    throw new ApiError(0, 'The server did not answer.');
  });
  if (response.ok) return response;
  if (response.status === 401 && sent && sent === proof.get() && !path.startsWith('/session')) {
    wasTurnedAway.set(true);
    proof.set(null);
  }
  throw await errorOf(response);
}

/** The waits before a change is sent again. Together they outlast a change of leader. */
const RETRY_DELAYS_MS = [200, 800, 2000, 4000, 8000];

/** The server, or a proxy before it, did not say whether the request was carried out. */
export const isInDoubt = (error: unknown): boolean =>
  [0, 502, 503, 504].some((status) => hasStatus(error, status));

/** Changes the cluster. Its key makes it act once, so it is sent again if the answer is lost. */
export async function change(path: string, call: Call = {}): Promise<void> {
  // `randomUUID` is missing from a page that is served without TLS.
  const key = crypto.getRandomValues(new Uint32Array(4)).join('-');
  const headers = { ...call.headers, 'idempotency-key': key };
  const attempt = (): Promise<Response> => send(path, { method: 'POST', ...call, headers });
  for (const delayMs of RETRY_DELAYS_MS) {
    try {
      await attempt();
      return;
    } catch (error) {
      if (!isInDoubt(error)) throw error;
    }
    await pause(delayMs);
  }
  await attempt();
}

export async function json<T>(path: string, call?: Call): Promise<T> {
  return (await send(path, call)).json();
}

export function post<T>(path: string, body: object = {}, headers?: Call['headers']): Promise<T> {
  return json(path, { method: 'POST', body, headers });
}

/** A reply's text as it arrives. Leaving the loop hangs up. */
export async function* textOf({ body }: Response): AsyncGenerator<string> {
  const reader = body!.getReader();
  const decoder = new TextDecoder();
  try {
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      yield decoder.decode(part.value, { stream: true });
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** A plain link could not carry the proof. */
export async function download(path: string, query: Query, name: string): Promise<void> {
  const href = URL.createObjectURL(await (await send(path, { query })).blob());
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

const part = encodeURIComponent;
export const jobPath = (job: string): string => `/jobs/${job.split('/').map(part).join('/')}`;
export const taskPath = (id: string): string => `/tasks/${part(id)}`;
export const hostPath = (name: string): string => `/hosts/${part(name)}`;
