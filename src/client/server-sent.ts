/** Reads a stream of server-sent events, and opens it again when it breaks. */
import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createParser, type EventSourceMessage } from 'eventsource-parser';
import type { EventOn, Exact, InputOf, RouteWith } from '../protocol/routes/index.ts';
import { uncheckedCallOf } from './call-of.ts';
import type { Endpoint } from './endpoint.ts';
import type { StreamOptions } from './following.ts';
import { send } from './http.ts';
import { isRefusal, unreachable } from './refusals.ts';

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 2000;

/** It ends however the stream does. Heartbeats keep a sound one from timing out. */
async function* messagesIn(response: IncomingMessage): AsyncIterable<EventSourceMessage> {
  const messages: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => messages.push(message) });
  try {
    for await (const text of response.setEncoding('utf8')) {
      parser.feed(text as string);
      yield* messages.splice(0);
    }
  } catch (error) {
    if (!response.errored) throw error;
  }
}

/** The data of each message. Only the first attempt fails for want of a server. */
export async function* subscribe<R extends RouteWith<{ events: unknown }>, Given>(
  endpoint: Endpoint,
  route: R,
  input: Exact<Given, InputOf<R>>,
  { signal, onBreak }: StreamOptions,
): AsyncIterable<EventOn<R>> {
  const call = uncheckedCallOf(route, input);
  let headers: Record<string, string> = {};
  const open = (): Promise<IncomingMessage> => send(endpoint, { ...call, headers, signal });

  async function reopen(): Promise<IncomingMessage> {
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      await sleep(pauseMs * (1 + Math.random()), undefined, { signal });
      try {
        return await open();
      } catch (error) {
        if (!isRefusal(error, 'unavailable')) throw error;
      }
    }
  }

  try {
    for (let response = await open(); ; response = await reopen()) {
      if (!response.headers['content-type']?.startsWith('text/event-stream')) {
        response.destroy();
        throw unreachable(endpoint, 'something else answers');
      }
      for await (const { id, event, data } of messagesIn(response)) {
        if (signal?.aborted) return;
        if (id) headers = { 'last-event-id': id };
        if (event === undefined) yield JSON.parse(data) as EventOn<R>;
      }
      if (!signal?.aborted) onBreak?.();
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
}
