import { Readable } from 'node:stream';
import type { FastifyReply } from 'fastify';
import {
  type MetricsReader,
  samples,
  samplesQuery,
  trackedNames,
  varsQuery,
} from '../../protocol/metrics.ts';
import { type App, answers, METRICS } from './route.ts';

/** Throws a Refusal until the stored state has been loaded. */
export type GetMetrics = () => MetricsReader;

function send(reply: FastifyReply, type: string, pieces: string[]): FastifyReply {
  return reply.type(`${type}; charset=utf-8`).send(Readable.from(pieces, { objectMode: false }));
}

export function addMetricsRoutes(app: App, metrics: GetMetrics): void {
  app.get(
    '/metrics',
    { config: METRICS, schema: { summary: 'Metrics with labels, for Prometheus' } },
    async (_request, reply) =>
      send(reply, 'text/plain; version=0.0.4', await metrics().prometheus()),
  );
  app.get(
    '/vars',
    { config: METRICS, schema: { summary: "Metrics under Aurora's names, one to a line" } },
    async (_request, reply) => send(reply, 'text/plain', await metrics().vars('text')),
  );
  app.get(
    '/vars.json',
    {
      config: METRICS,
      schema: { summary: "Metrics under Aurora's names", querystring: varsQuery },
    },
    async ({ query }, reply) => {
      const format = query.pretty === 'true' ? 'pretty-json' : 'json';
      return send(reply, 'application/json', await metrics().vars(format));
    },
  );
  app.get(
    '/v1/metrics/tracked',
    {
      config: METRICS,
      schema: { summary: 'List the vars that have samples', response: answers(trackedNames) },
    },
    () => ({ names: metrics().tracked() }),
  );
  app.get(
    '/v1/metrics/samples',
    {
      config: METRICS,
      schema: {
        summary: 'Read the last hour of some vars',
        querystring: samplesQuery,
        response: answers(samples),
      },
    },
    ({ query }) => metrics().samples(query.names.split(','), query.afterMs),
  );
}
