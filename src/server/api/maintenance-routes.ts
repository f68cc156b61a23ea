import * as changes from '../../protocol/changes.ts';
import * as rest from '../../protocol/rest.ts';
import { drain, getDrain, putMode } from '../operations/hosts.ts';
import { ofHost } from './params.ts';
import { ADMIN, type App, answers, type GetContext, READ } from './route.ts';

export function addMaintenanceRoutes(app: App, context: GetContext): void {
  const ofDrain = { params: ofHost, response: answers(changes.drain) };
  app.get(
    '/v1/hosts/:name/drain',
    { config: READ, schema: { summary: "Say what a host's drain waits for", ...ofDrain } },
    (request) => getDrain(context(request.caller), request.params.name),
  );
  app.post(
    '/v1/hosts/:name/drain',
    {
      config: ADMIN,
      schema: {
        summary: 'Move every task off a host',
        body: changes.drainRequest.nullish(),
        ...ofDrain,
      },
    },
    (request) => drain(context(request.caller), request.params.name, request.body?.deadline),
  );
  for (const [verb, mode, summary] of [
    ['schedule', 'SCHEDULED', 'Use a host only when no other has room'],
    ['activate', 'NONE', "End a host's maintenance"],
  ] as const) {
    app.post(
      `/v1/hosts/:name/${verb}`,
      { config: ADMIN, schema: { summary, params: ofHost, response: answers(rest.host) } },
      (request) => putMode(context(request.caller), request.params.name, mode),
    );
  }
}
