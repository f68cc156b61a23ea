/** Every answer that any reader may ask for passes here, so that no route has to remember to. */
import type { FastifyRequest } from 'fastify';
import { EVERY } from '../model/access.ts';
import { contentShownTo } from '../operations/access/grants.ts';
import { redact } from '../operations/access/redaction.ts';
import type { Context } from '../operations/context.ts';
import type { App, GetContext } from './route.ts';

/** The role of the job or the task that the URL names. `EVERY` if that task has just gone. */
function roleAskedAbout(request: FastifyRequest, { cluster }: Context): string | undefined {
  const { url = '' } = request.routeOptions;
  const { role, id = '' } = request.params as { role?: string; id?: string };
  if (url.startsWith('/v1/tasks/')) return cluster.indexes.task(id)?.config.spec.role ?? EVERY;
  return url.startsWith('/v1/jobs/') ? role : undefined;
}

export function addRedaction(app: App, contextOf: GetContext): void {
  app.addHook('preSerialization', async (request, _reply, answer) => {
    if (request.routeOptions.config.access !== 'read') return answer;
    const context = contextOf(request.caller);
    const shows = contentShownTo(context);
    if (shows(EVERY)) return answer;
    const role = roleAskedAbout(request, context);
    return redact(answer, shows, role !== undefined && !shows(role));
  });
}
