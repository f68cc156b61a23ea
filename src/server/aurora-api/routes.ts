/** Aurora's URLs. The code behind them is loaded when one is first asked for. */
import type { FastifyInstance, FastifyRequest } from 'fastify';
import type { Log } from '../../model/log.ts';
import { read } from '../operations/context.ts';
import type { WithBackups } from './backups.ts';
import type { Dispatch } from './dispatch.ts';
import type { PAGES } from './pages.ts';

export interface AuroraOptions {
  /** Throws a Refusal unless this server leads. */
  readonly context: (request: FastifyRequest) => WithBackups;
  readonly log: Log;
}

const PAGE_NAMES: readonly (keyof typeof PAGES)[] = [
  'offers',
  'pendingtasks',
  'maintenance',
  'quotas',
  'cron',
  'tiers',
  'state',
];
const INSTANCE = '/mname/:role/:environment/:name/:instance';

/** Aurora's HTML pages, and the console's that take their place. It has /scheduler itself. */
const MOVED = {
  '/agents': '/hosts',
  '/slaves': '/hosts',
  '/utilization': '/roles',
  '/structdump/task/*': '/tasks/',
  '/structdump/cron/*': '/jobs/',
};

type Texts = Record<string, string | undefined>;

/** A call's method is in its body, so the gate asks only for a reader. Each method asks for the rest. */
const ROUTE = { config: { access: 'read' }, schema: { hide: true } } as const;

export function addAuroraRoutes(parent: FastifyInstance, options: AuroraOptions): void {
  const { context: contextOf, log } = options;
  const dispatchOf = (request: FastifyRequest): Dispatch => ({ context: contextOf(request), log });

  void parent.register(async (app) => {
    app.removeAllContentTypeParsers();
    app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, done) =>
      done(null, body),
    );
    app.addHook('onRequest', ({ raw: { headers } }, _reply, done) => {
      // gorealis sends it twice, and a proxy may join the two.
      headers['content-type'] &&= headers['content-type'].split(',')[0];
      done();
    });
    app.addHook('onSend', (_request, reply, payload, done) => {
      if (reply.statusCode === 401)
        reply.header('www-authenticate', 'Basic realm="Boreal", charset="UTF-8"');
      done(null, payload);
    });

    app.post('/api', ROUTE, async (request, reply) =>
      (await import('./rpc.ts')).serveThrift(dispatchOf(request), request, reply),
    );
    app.post<{ Params: { method: string } }>('/apibeta/:method', ROUTE, async (request, reply) =>
      (await import('./rpc.ts')).servePlain(
        dispatchOf(request),
        request.params.method,
        request,
        reply,
      ),
    );

    for (const name of PAGE_NAMES) {
      app.get<{ Querystring: Texts }>(`/${name}`, ROUTE, async (request, reply) => {
        const [{ pageFor }, { sendJson }] = await Promise.all([
          import('./pages.ts'),
          import('./rpc.ts'),
        ]);
        const context = contextOf(request);
        return sendJson(
          reply,
          await read(context.cluster, () => pageFor(context, name, request.query.role)),
        );
      });
    }

    for (const [from, to] of Object.entries(MOVED)) {
      app.get<{ Params: Texts }>(
        from,
        { ...ROUTE, config: { access: 'public' } },
        ({ params }, reply) => reply.redirect(to + encodeURI(params['*'] ?? '')),
      );
    }

    for (const url of [INSTANCE, `${INSTANCE}/*`]) {
      app.all<{ Params: Texts }>(url, ROUTE, async (request, reply) => {
        const { originOf } = await import('./pages.ts');
        const context = contextOf(request);
        const { role, environment, name, instance = '' } = request.params;
        const origin = await read(context.cluster, () =>
          originOf(context, `${role}/${environment}/${name}`, instance),
        );
        return reply.redirect(`${origin}/${request.url.replace(/^(\/[^/?]*){5}\/?/, '')}`, 307);
      });
    }
  });
}
