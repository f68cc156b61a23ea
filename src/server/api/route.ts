import type {
  FastifyBaseLogger,
  FastifyInstance,
  RawReplyDefaultExpression,
  RawRequestDefaultExpression,
  RawServerDefault,
} from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { z } from 'zod';
import { problem } from '../../protocol/rest.ts';
import type { Caller } from '../operations/access/caller.ts';
import type { Context } from '../operations/context.ts';

export type App = FastifyInstance<
  RawServerDefault,
  RawRequestDefaultExpression,
  RawReplyDefaultExpression,
  FastifyBaseLogger,
  ZodTypeProvider
>;

/** Throws a Refusal until the stored state has been loaded. */
export type GetContext = (caller: Caller) => Context;

/**
 * What a route asks of its caller. The use cases check for themselves; this turns a request away
 * before its body is read, and leaves no route open by mistake.
 */
export type Access = 'public' | 'any-token' | 'metrics' | 'read' | 'content' | 'role' | 'admin';

/** For a route's `config`. */
export const PUBLIC = { access: 'public' } as const;
export const ANY_TOKEN = { access: 'any-token' } as const;
/** As `READ`, but the operator can open these alone. */
export const METRICS = { access: 'metrics' } as const;
export const READ = { access: 'read' } as const;
export const READ_STREAM = { access: 'read', streams: true } as const;
/** A reader who may see the content of the role's jobs. */
export const CONTENT = { access: 'content' } as const;
/** A deploy token for the role concerned, or an admin's. */
export const ROLE = { access: 'role' } as const;
export const ADMIN = { access: 'admin' } as const;

declare module 'fastify' {
  interface FastifyContextConfig {
    access?: Access;
    /** False for a write that cannot honour `Idempotency-Key`. */
    takesKey?: false;
    /** It stays open, under a bound of its own, so it takes no place among the heavy requests. */
    streams?: true;
  }
  interface FastifyRequest {
    /** Not set on a public route. */
    caller: Caller;
    /** A JSON body as it was sent. */
    bodyText?: string;
  }
}

/** The responses of a route that answers 200 or a problem. */
export function answers<S extends z.ZodType>(schema: S): { 200: S; '4xx': typeof problem } {
  return { 200: schema, '4xx': problem };
}
