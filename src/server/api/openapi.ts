/** The OpenAPI document. It is made when it is first asked for, a route at a time. */
import swagger from '@fastify/swagger';
import type { FastifySchema, RouteOptions } from 'fastify';
import { jsonSchemaTransform } from 'fastify-type-provider-zod';
import manifest from '../../../package.json' with { type: 'json' };
import type { Clock } from '../../model/clock.ts';
import { mapPaced, pause } from '../../model/pacer.ts';
import type { App } from './route.ts';

const openapiObject = {
  openapi: '3.1.0',
  info: { title: 'Boreal', version: manifest.version },
  components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } as const } },
  security: [{ token: [] }],
};

/** Call it before any route is added. */
export async function addOpenApi(app: App, clock: Clock): Promise<() => Promise<object>> {
  const routes: RouteOptions[] = [];
  const converted = new Map<FastifySchema, FastifySchema>();
  app.addHook('onRoute', (route) => void routes.push(route));
  await app.register(swagger, {
    openapi: openapiObject,
    transform: ({ schema, url }) => ({ schema: converted.get(schema) ?? schema, url }),
  });
  async function make(): Promise<object> {
    await mapPaced(clock, routes, (route) => {
      const { schema, url } = route;
      if (!schema || converted.has(schema)) return;
      converted.set(schema, jsonSchemaTransform({ schema, url, route, openapiObject }).schema);
    });
    await pause(clock);
    return app.swagger();
  }
  let made: Promise<object> | undefined;
  return () => (made ??= make());
}
