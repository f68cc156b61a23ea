/** Tokens, secrets and the audit log. */
import { z } from 'zod';
import { keyPart } from '../../model/field-types.ts';
import * as bodies from '../../protocol/access.ts';
import { pageQuery } from '../../protocol/rest.ts';
import { listAudit } from '../operations/access/audit-reading.ts';
import * as tokens from '../operations/access/tokens.ts';
import type { Guards } from '../operations/context.ts';
import * as secrets from '../operations/secrets/secrets.ts';
import { addGrantRoutes } from './grant-routes.ts';
import { ADMIN, ANY_TOKEN, type App, answers, type GetContext, ROLE } from './route.ts';

const SECRET = '/v1/secrets/:role/:name';
const ofSecret = z.object({ role: keyPart('a role'), name: keyPart('a name') });

export function addAccessRoutes(app: App, context: GetContext, guards: () => Guards): void {
  addTokenRoutes(app, context, guards);
  addGrantRoutes(app, context);
  addSecretRoutes(app, context);
  app.get(
    '/v1/audit',
    {
      config: ADMIN,
      schema: {
        summary: 'List who did what, newest first',
        querystring: bodies.auditQuery,
        response: answers(bodies.auditPage),
      },
    },
    ({ caller, query }) => listAudit(context(caller), query),
  );
}

function addTokenRoutes(app: App, context: GetContext, guards: () => Guards): void {
  app.get(
    '/v1/whoami',
    {
      config: ANY_TOKEN,
      schema: { summary: 'Say what this token may do', response: answers(bodies.identity) },
    },
    ({ caller }) => tokens.identityOf(guards(), caller),
  );
  app.get(
    '/v1/tokens',
    {
      config: ADMIN,
      schema: {
        summary: 'List tokens',
        querystring: pageQuery,
        response: answers(bodies.tokenPage),
      },
    },
    ({ caller, query }) => tokens.listTokens(context(caller), query),
  );
  app.post(
    '/v1/tokens',
    {
      config: ADMIN,
      schema: {
        summary: 'Make a token',
        body: bodies.tokenRequest,
        response: answers(bodies.newToken),
      },
    },
    ({ caller, body }, reply) => {
      reply.header('cache-control', 'no-store');
      return tokens.createToken(context(caller), body);
    },
  );
  app.delete(
    '/v1/tokens/:name',
    {
      config: ADMIN,
      schema: {
        summary: 'Revoke a token, and end its streams',
        params: z.object({ name: z.string() }),
      },
    },
    async ({ caller, params }, reply) => {
      await tokens.revokeToken(context(caller), params.name);
      return reply.code(204).send();
    },
  );
}

function addSecretRoutes(app: App, context: GetContext): void {
  app.get(
    '/v1/secrets',
    {
      config: ROLE,
      schema: {
        summary: "List the secrets of the token's roles, without their values",
        querystring: bodies.secretQuery,
        response: answers(bodies.secretPage),
      },
    },
    ({ caller, query }) => secrets.listSecrets(context(caller), query),
  );
  app.put(
    SECRET,
    {
      config: ROLE,
      schema: {
        summary: 'Set a secret, for the tasks that start from now on',
        params: ofSecret,
        body: bodies.secretRequest,
        response: answers(bodies.secret),
      },
    },
    ({ caller, params: { role, name }, body: { value, base64 = '' } }) => {
      const bytes = value === undefined ? Buffer.from(base64, 'base64') : Buffer.from(value);
      return secrets.setSecret(context(caller), role, name, bytes);
    },
  );
  app.delete(
    SECRET,
    { config: ROLE, schema: { summary: 'Delete a secret that no job needs', params: ofSecret } },
    async ({ caller, params }, reply) => {
      await secrets.deleteSecret(context(caller), params.role, params.name);
      return reply.code(204).send();
    },
  );
}
