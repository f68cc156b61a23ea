/** The shapes that an answer takes: JSON, pages of a list, or bytes. */
import { randomUUID } from 'node:crypto';
import { Refusal } from '../model/errors.ts';
import { IDEMPOTENCY_HEADER } from '../protocol/rest.ts';
import type { Endpoint } from './endpoint.ts';
import { type Call, jsonOf, type Query, send } from './http.ts';
import type { Paging } from './options.ts';
import { untilAnswered } from './retries.ts';
import { inDoubt, unreachable } from './refusals.ts';

export class Calls {
  readonly #endpoint: Endpoint;

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
  }

  async json<T>(call: Call): Promise<T> {
    const endpoint = this.#endpoint;
    // These get no idempotency key: a read needs none, and the server stores no answer to a
    // long-running call.
    if (call.method === 'GET' || call.endless) {
      return (await jsonOf(endpoint, await send(endpoint, call))) as T;
    }
    const keyed = { ...call, headers: { ...call.headers, [IDEMPOTENCY_HEADER]: randomUUID() } };
    const write = async (): Promise<unknown> =>
      jsonOf(endpoint, await send(endpoint, keyed), inDoubt);
    return (await untilAnswered(write, call.signal)) as T;
  }

  get<T>(path: string, query?: Query): Promise<T> {
    return this.json({ method: 'GET', path, query });
  }

  post<T>(path: string, body?: unknown): Promise<T> {
    return this.json({ method: 'POST', path, body });
  }

  /** The items under `key` of every page. A page is fetched only when it is needed. */
  async *list<T, Key extends string>(
    path: string,
    key: Key,
    { pageSize: limit, ...filter }: Paging | (Paging & Query),
  ): AsyncIterable<T> {
    type Page = Record<Key, T[]> & { next: string | null };
    let cursor: string | undefined;
    do {
      const page = await this.get<Page>(path, { ...filter, limit, cursor });
      if (!Array.isArray(page[key])) throw unreachable(this.#endpoint, 'something else answers');
      yield* page[key];
      cursor = page.next ?? undefined;
    } while (cursor !== undefined);
  }

  /** `what` names it, should it break off. */
  async *read(what: string, call: Omit<Call, 'method'>): AsyncIterable<Uint8Array> {
    const response = await send(this.#endpoint, { method: 'GET', ...call });
    try {
      yield* response;
    } catch (error) {
      if (!response.errored) throw error;
      throw new Refusal('unavailable', `The ${what} broke off: the server or the host went away.`);
    }
  }
}
