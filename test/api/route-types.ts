/** Never run. `npm run check:types` fails if any of these mistakes compiles. */
import type { Calls } from '../../src/client/calls.ts';
import type { Handler, Handlers } from '../../src/server/api/route.ts';

export async function wrongCalls(calls: Calls): Promise<unknown> {
  const params = { job: 'www/prod/web' };
  const misspelt = { limit: 1, rol: 'www' };
  // @ts-expect-error No such path.
  await calls.json('GET /v1/job');
  // @ts-expect-error No such method.
  await calls.json('PUT /v1/cluster');
  // @ts-expect-error The path's parameter is missing.
  await calls.json('GET /v1/jobs/:job/status');
  // @ts-expect-error The parameter has another name.
  await calls.json('GET /v1/hosts/:name', { params });
  // @ts-expect-error No such name in the query.
  await calls.json('GET /v1/jobs', { query: misspelt });
  // @ts-expect-error No such value in the query.
  await calls.json('GET /v1/jobs/:job/instances', { params, query: { state: 'up' } });
  // @ts-expect-error It takes no query.
  await calls.json('GET /v1/cluster', { query: { limit: 1 } });
  // @ts-expect-error The body is missing.
  await calls.json('POST /v1/jobs/:job/scale', { params });
  // @ts-expect-error No such field in the body.
  await calls.json('POST /v1/jobs/:job/stop', { params, body: { instances: '1', force: true } });
  // @ts-expect-error It does not answer with JSON.
  await calls.json('GET /v1/events');
  // @ts-expect-error No such field in the reply.
  return (await calls.json('GET /v1/cluster')).racks;
}

// @ts-expect-error The reply is of another shape.
export const wrongReply: Handler<'GET /v1/metrics/tracked'> = () => ({ names: [1] });

// @ts-expect-error A route has no handler.
export const incomplete = (all: Omit<Handlers, 'GET /v1/cron'>): Handlers => all;
