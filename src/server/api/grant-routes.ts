import * as bodies from '../../protocol/grants.ts';
import { addGrant, listGrants, removeGrant } from '../operations/access/grants.ts';
import { ADMIN, type App, answers, type GetContext } from './route.ts';

const GRANT = '/v1/grants/:holder/:role';

export function addGrantRoutes(app: App, context: GetContext): void {
  app.get(
    '/v1/grants',
    {
      config: ADMIN,
      schema: {
        summary: 'List grants',
        querystring: bodies.grantQuery,
        response: answers(bodies.grantPage),
      },
    },
    ({ caller, query }) => listGrants(context(caller), query),
  );
  app.put(
    GRANT,
    {
      config: ADMIN,
      schema: {
        summary: "Let a token see the content of a role's jobs",
        params: bodies.grantKey,
        response: answers(bodies.grant),
      },
    },
    ({ caller, params }) => addGrant(context(caller), params),
  );
  app.delete(
    GRANT,
    { config: ADMIN, schema: { summary: 'Remove a grant', params: bodies.grantKey } },
    async ({ caller, params }, reply) => {
      await removeGrant(context(caller), params);
      return reply.code(204).send();
    },
  );
}
