import { Readable } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { jobKeyOf } from '../../model/job.ts';
import * as bodies from '../../protocol/discovery.ts';
import { tenantOf } from '../operations/access/caller.ts';
import { JOB, ofJob } from './params.ts';
import { type App, answers, READ, READ_STREAM } from './route.ts';
import { heartbeat, sendEvents, streams } from './server-sent.ts';
import { whenGone } from './stream-reply.ts';

/** Throws a Refusal until the stored state has been loaded. */
export type GetDiscovery = () => bodies.DiscoveryReader;

const ENDPOINTS = `${JOB}/endpoints`;

/** Tells OpenAPI the shape of a reply that is sent as text. */
const json = (schema: z.ZodType): object => answers(schema);

function send(reply: FastifyReply, text: bodies.JsonText): FastifyReply {
  return reply
    .type('application/json; charset=utf-8')
    .header('cache-control', 'no-store')
    .send(Readable.from(text, { objectMode: false }));
}

async function* framed(news: AsyncIterable<bodies.JsonText | undefined>): AsyncIterable<string> {
  for await (const text of news) {
    if (!text) yield heartbeat();
    else {
      yield 'data: ';
      yield* text;
      yield '\n\n';
    }
  }
}

export function addDiscoveryRoutes(app: App, discovery: GetDiscovery): void {
  app.get(
    ENDPOINTS,
    {
      config: READ,
      schema: {
        summary: "List a service's healthy tasks",
        params: ofJob,
        response: json(bodies.endpointList),
      },
    },
    async (request, reply) => send(reply, await discovery().list(jobKeyOf(request.params))),
  );
  app.get(
    `${ENDPOINTS}/watch`,
    {
      config: READ_STREAM,
      exposeHeadRoute: false,
      schema: {
        summary: "Follow a service's healthy tasks, as server-sent events",
        params: ofJob,
        response: streams(bodies.endpointNews),
      },
    },
    async (request, reply) => {
      const job = jobKeyOf(request.params);
      const news = await discovery().watch(job, tenantOf(request.caller), whenGone(reply));
      await sendEvents(reply, framed(news));
    },
  );
  app.get(
    '/v1/discovery/prometheus',
    {
      config: READ,
      schema: {
        summary: "List healthy tasks that have a named port, for Prometheus' http_sd_configs",
        querystring: bodies.targetQuery,
        response: json(z.array(bodies.targetGroup)),
      },
    },
    async ({ query }, reply) => send(reply, await discovery().targets(query)),
  );
}
