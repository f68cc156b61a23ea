import swagger from '@fastify/swagger';
import Fastify, { type FastifyError } from 'fastify';
import { jsonSchemaTransform, type ZodTypeProvider } from 'fastify-type-provider-zod';
import manifest from '../../../package.json' with { type: 'json' };
import { type Clock, MINUTE } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';
import { jobFileSchema } from '../../model/job-file-schema.ts';
import type { Log } from '../../model/log.ts';
import type { BackupStore } from '../../protocol/backups.ts';
import { MAX_BODY_BYTES } from '../../protocol/rest.ts';
import { contextFor, type Services } from '../operations/context.ts';
import type { Simulator } from '../operations/simulation.ts';
import { addAccessRoutes } from './access-routes.ts';
import { addBackupRoutes } from './backup-routes.ts';
import { addClusterRoutes } from './cluster-routes.ts';
import { addConsoleRoutes } from './console-routes.ts';
import { addCronRoutes } from './cron-routes.ts';
import { addDiscoveryRoutes, type GetDiscovery } from './discovery-routes.ts';
import { addEventRoutes, type GetEvents } from './event-routes.ts';
import type { Front } from './front.ts';
import { addGate, type Openings } from './gate.ts';
import { addIdempotency } from './idempotency.ts';
import { addInspectionRoutes } from './inspection-routes.ts';
import { addJobRoutes } from './job-routes.ts';
import { useJson } from './json.ts';
import { type LimitSettings, limitConnections } from './limits.ts';
import { addMaintenanceRoutes } from './maintenance-routes.ts';
import { addMetricsRoutes, type GetMetrics } from './metrics-routes.ts';
import { addPacing } from './pacing.ts';
import { sendProblem } from './problems.ts';
import { addRedaction } from './redaction.ts';
import { type App, type GetContext, PUBLIC, READ } from './route.ts';
import { addSessionRoutes } from './session-routes.ts';
import { addSimulationRoutes } from './simulation-routes.ts';
import { addSummaryRoutes } from './summary-routes.ts';
import { addTaskRoutes } from './task-routes.ts';
import { addUpdateRoutes, addVersionRoutes } from './update-routes.ts';

/** A task id is the longest: three parts of a job key, an instance and a UUID. */
const MAX_PARAMETER_LENGTH = 1024;
const HANDSHAKE_TIMEOUT_MS = MINUTE / 2;

export interface ApiOptions {
  readonly front: Front;
  /** In PEM. Without it, the API is plain HTTP. */
  readonly https?: { readonly key: string; readonly cert: string };
  /** Throws a Refusal unless this server leads. */
  readonly services: () => Services;
  readonly events: GetEvents;
  readonly discovery: GetDiscovery;
  readonly metrics: GetMetrics;
  readonly backups: BackupStore;
  readonly simulator: Simulator;
  readonly open: Openings;
  readonly limits: LimitSettings;
  /** Where the built web console is. */
  readonly consoleDirectory: string;
  readonly clock: Clock;
  readonly log: Log;
}

function unused(): never {
  throw new Error("Fastify's own schema compilers are not loaded");
}

export async function createApi(options: ApiOptions): Promise<App> {
  const { services, metrics, open, limits, clock, log } = options;
  const context: GetContext = (caller) => contextFor(services(), caller);
  const app = Fastify({
    ...(options.https && { https: { ...options.https, handshakeTimeout: HANDSHAKE_TIMEOUT_MS } }),
    bodyLimit: MAX_BODY_BYTES,
    requestTimeout: MINUTE,
    routerOptions: { maxParamLength: MAX_PARAMETER_LENGTH },
    forceCloseConnections: true,
    // Both compilers are set below. Loading Fastify's own only slows the server's start.
    schemaController: { compilersFactory: { buildValidator: unused, buildSerializer: unused } },
    frameworkErrors: (error, _request, reply) => sendProblem(reply, error, log),
  }).withTypeProvider<ZodTypeProvider>();

  useJson(app, clock);
  app.setErrorHandler<FastifyError>((error, _request, reply) => sendProblem(reply, error, log));
  app.setNotFoundHandler(({ method, url }) => {
    throw new Refusal(
      'not-found',
      `There is no route ${method} ${url}; /v1/openapi.json lists them.`,
    );
  });
  options.front.guard(app, limitConnections(app.server, limits.connections));
  addGate(app, { services, open, limits });
  addIdempotency(app);
  addPacing(app, clock);
  addRedaction(app, context);

  await app.register(swagger, {
    transform: jsonSchemaTransform,
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Boreal', version: manifest.version },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
      security: [{ token: [] }],
    },
  });
  app.get('/v1/openapi.json', { config: READ, schema: { summary: 'This document' } }, () =>
    app.swagger(),
  );
  // An editor sends no token.
  const forEditors = { summary: 'The JSON Schema of job files', security: [] };
  let ofJobFiles: object | undefined;
  app.get(
    '/v1/job.schema.json',
    { config: PUBLIC, schema: forEditors },
    () => (ofJobFiles ??= jobFileSchema()),
  );
  options.front.addRoutes(app);
  addAccessRoutes(app, context, services);
  addJobRoutes(app, context);
  addUpdateRoutes(app, context);
  addVersionRoutes(app, context);
  addCronRoutes(app, context);
  addMaintenanceRoutes(app, context);
  addTaskRoutes(app, context);
  addInspectionRoutes(app, context);
  addClusterRoutes(app, context);
  addBackupRoutes(app, context, options.backups);
  addSimulationRoutes(app, context, options.simulator, log);
  addEventRoutes(app, options.events, context);
  addDiscoveryRoutes(app, options.discovery);
  addMetricsRoutes(app, metrics);
  addSummaryRoutes(app, context);
  addSessionRoutes(app, services);
  addConsoleRoutes(app, options.consoleDirectory);
  return app;
}
