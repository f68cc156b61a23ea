import type { FastifyReply, FastifyRequest } from 'fastify';
import { Refusal } from '../../../model/errors.ts';
import type { sessionRoutes } from '../../../protocol/routes/sessions.ts';
import type { SessionView } from '../../../protocol/sessions.ts';
import { bearerToken } from '../../operations/access/authorization-header.ts';
import { hashSecret } from '../../operations/access/hashing.ts';
import * as sessions from '../../operations/access/sessions.ts';
import type { Services } from '../../operations/context.ts';
import type { Handlers } from '../route.ts';
import { passOf, setCookie } from '../session-cookie.ts';

/**
 * Signing in needs the token itself. If a session could make another, it would never have to end.
 */
function ownTokenHash({ headers }: FastifyRequest): string {
  const token = bearerToken(headers.authorization);
  if (token) return hashSecret(token);
  throw new Refusal('forbidden', 'Only a token can start a session; send one.');
}

export function sessionHandlers(services: () => Services): Handlers<typeof sessionRoutes> {
  const codes = new sessions.SignInCodes();
  const now = (): number => services().cluster.clock.now();

  async function signOut(reply: FastifyReply): Promise<void> {
    const pass = passOf(reply.request);
    if (!pass) return;
    await sessions.closeSession(services(), pass);
    setCookie(reply, { ...pass, cookie: '' }, 0);
  }

  /** It takes the place of any session that the browser had. */
  async function signIn(reply: FastifyReply, tokenHash: string): Promise<SessionView> {
    const { expires, ...pass } = await sessions.openSession(services(), tokenHash);
    await signOut(reply);
    setCookie(reply, pass, sessions.SESSION_MS);
    return { proof: pass.proof, expires };
  }

  return {
    'POST /v1/session': (request, reply) => signIn(reply, ownTokenHash(request)),
    'POST /v1/session/codes': (request) => codes.issue(ownTokenHash(request), now()),
    'POST /v1/session/redeem': ({ body }, reply) => signIn(reply, codes.redeem(body.code, now())),
    'DELETE /v1/session': (_request, reply) => signOut(reply),
  };
}
