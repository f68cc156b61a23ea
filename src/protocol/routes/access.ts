/** Tokens, grants, secrets and the audit log. */
import { keyPart } from '../../model/field-types.ts';
import * as access from '../access.ts';
import * as grants from '../grants.ts';
import { pageQuery } from '../rest.ts';
import type { RouteTable } from './route.ts';

const ofSecret = { role: keyPart('a role'), name: keyPart('a name') };

export const accessRoutes = {
  'GET /v1/whoami': {
    access: 'any-token',
    summary: 'Say what this token may do',
    reply: access.identity,
  },
  'GET /v1/tokens': {
    access: 'admin',
    summary: 'List tokens',
    query: pageQuery,
    reply: access.tokenPage,
  },
  'POST /v1/tokens': {
    access: 'admin',
    summary: 'Make a token',
    body: access.tokenRequest,
    reply: access.newToken,
  },
  'DELETE /v1/tokens/:name': { access: 'admin', summary: 'Revoke a token, and end its streams' },

  'GET /v1/grants': {
    access: 'admin',
    summary: 'List grants',
    query: grants.grantQuery,
    reply: grants.grantPage,
  },
  'PUT /v1/grants/:holder/:role': {
    access: 'admin',
    summary: "Let a token see the content of a role's jobs",
    params: grants.grantKey.shape,
    reply: grants.grant,
  },
  'DELETE /v1/grants/:holder/:role': {
    access: 'admin',
    summary: 'Remove a grant',
    params: grants.grantKey.shape,
  },

  'GET /v1/secrets': {
    access: 'role',
    summary: "List the secrets of the token's roles, without their values",
    query: access.secretQuery,
    reply: access.secretPage,
  },
  'PUT /v1/secrets/:role/:name': {
    access: 'role',
    summary: 'Set a secret, for the tasks that start from now on',
    params: ofSecret,
    body: access.secretRequest,
    reply: access.secret,
  },
  'DELETE /v1/secrets/:role/:name': {
    access: 'role',
    summary: 'Delete a secret that no job needs',
    params: ofSecret,
  },

  'GET /v1/audit': {
    access: 'admin',
    summary: 'List who did what, newest first',
    query: access.auditQuery,
    reply: access.auditPage,
  },
} satisfies RouteTable;
