import { z } from 'zod';
import { keyPart } from '../../model/field-types.ts';
import * as rest from '../../protocol/rest.ts';
import { getCluster, reconcile } from '../operations/cluster.ts';
import { deleteHost, getHost, listHosts } from '../operations/hosts.ts';
import { getQuota, listQuotas, putQuota } from '../operations/quotas.ts';
import { ofHost } from './params.ts';
import { ADMIN, type App, answers, type GetContext, READ } from './route.ts';

const ofRole = z.object({ role: keyPart('a role') });

export function addClusterRoutes(app: App, context: GetContext): void {
  app.get(
    '/v1/cluster',
    {
      config: READ,
      schema: { summary: 'Count hosts, jobs and tasks', response: answers(rest.cluster) },
    },
    ({ caller }) => getCluster(context(caller)),
  );
  app.post(
    '/v1/reconcile',
    {
      config: ADMIN,
      schema: {
        summary: 'Compare tasks with what their hosts say, now',
        body: rest.reconcileRequest.nullish(),
      },
    },
    async ({ caller, body }, reply) => {
      await reconcile(context(caller), body?.kind ?? 'explicit', body?.batchSize);
      return reply.code(204).send();
    },
  );
  app.get(
    '/v1/hosts',
    {
      config: READ,
      schema: {
        summary: 'List hosts',
        querystring: rest.pageQuery,
        response: answers(rest.hostPage),
      },
    },
    ({ caller, query }) => listHosts(context(caller), query),
  );
  app.get(
    '/v1/hosts/:name',
    {
      config: READ,
      schema: { summary: 'Read a host', params: ofHost, response: answers(rest.host) },
    },
    ({ caller, params }) => getHost(context(caller), params.name),
  );
  app.delete(
    '/v1/hosts/:name',
    {
      config: ADMIN,
      schema: {
        summary: 'Forget a host that is not connected, and replace its tasks',
        params: ofHost,
      },
    },
    async ({ caller, params }, reply) => {
      await deleteHost(context(caller), params.name);
      return reply.code(204).send();
    },
  );
  app.get(
    '/v1/quotas',
    {
      config: READ,
      schema: {
        summary: 'List roles with their quota and use',
        querystring: rest.pageQuery,
        response: answers(rest.quotaPage),
      },
    },
    ({ caller, query }) => listQuotas(context(caller), query),
  );
  app.get(
    '/v1/quotas/:role',
    {
      config: READ,
      schema: {
        summary: "Read a role's quota and use",
        params: ofRole,
        response: answers(rest.quota),
      },
    },
    ({ caller, params }) => getQuota(context(caller), params.role),
  );
  app.put(
    '/v1/quotas/:role',
    {
      config: ADMIN,
      schema: {
        summary: "Set a role's quota",
        params: ofRole,
        body: rest.quotaRequest,
        response: answers(rest.quota),
      },
    },
    ({ caller, params, body }) => putQuota(context(caller), params.role, body),
  );
}
