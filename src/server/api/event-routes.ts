import * as bodies from '../../protocol/events.ts';
import { tenantOf } from '../operations/access/caller.ts';
import { contentShownTo } from '../operations/access/grants.ts';
import type { Batch, Events } from '../operations/events/events.ts';
import { type App, answers, type GetContext, READ, READ_STREAM } from './route.ts';
import { heartbeat, sendEvents, streams } from './server-sent.ts';
import { whenGone } from './stream-reply.ts';

/** Throws a Refusal until the stored state has been loaded. */
export type GetEvents = () => Events;

async function* framed(batches: AsyncIterable<Batch>): AsyncIterable<string> {
  for await (const { notices, cursor } of batches) {
    yield notices.map(({ id, json }) => `id: ${id}\ndata: ${json}\n\n`).join('') ||
      heartbeat(cursor);
  }
}

export function addEventRoutes(app: App, events: GetEvents, context: GetContext): void {
  app.get(
    '/v1/events',
    {
      config: READ_STREAM,
      exposeHeadRoute: false,
      schema: {
        summary: 'Follow what happens, as server-sent events',
        description: 'After a message of type gap, read the state again.',
        querystring: bodies.streamQuery,
        headers: bodies.streamHeaders,
        response: streams(bodies.streamedEvent),
      },
    },
    ({ query: { type, cursor, ...subject }, headers, caller }, reply) => {
      const after = headers['last-event-id'] ?? cursor;
      const batches = events().follow({ types: type, ...subject }, after, {
        tenant: tenantOf(caller),
        shows: contentShownTo(context(caller)),
        gone: whenGone(reply),
      });
      return sendEvents(reply, framed(batches));
    },
  );
  app.get(
    '/v1/events/recent',
    {
      config: READ,
      schema: {
        summary: 'List recent events, newest first',
        querystring: bodies.recentQuery,
        response: answers(bodies.eventPage),
      },
    },
    ({ query: { type, limit, cursor, ...subject } }) =>
      events().recent({ types: type, ...subject }, limit, cursor),
  );
}
