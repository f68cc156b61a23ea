import type { UpdateAction } from '../../../protocol/changes.ts';
import type { updateRoutes } from '../../../protocol/routes/updates.ts';
import { actOnUpdate, getUpdate, listUpdates } from '../../operations/updates.ts';
import type { GetContext, Handler, Handlers } from '../route.ts';

export function updateHandlers(context: GetContext): Handlers<typeof updateRoutes> {
  function act(action: UpdateAction): Handler<`POST /v1/updates/:id/${UpdateAction}`> {
    return ({ caller, params, body }) =>
      actOnUpdate(context(caller), params.id, action, body?.message);
  }

  return {
    'GET /v1/updates': ({ caller, query }) => listUpdates(context(caller), query),
    'GET /v1/updates/:id': ({ caller, params }) => getUpdate(context(caller), params.id),
    'POST /v1/updates/:id/pause': act('pause'),
    'POST /v1/updates/:id/resume': act('resume'),
    'POST /v1/updates/:id/abort': act('abort'),
    'POST /v1/updates/:id/rollback': act('rollback'),
    'POST /v1/updates/:id/pulse': act('pulse'),
  };
}
