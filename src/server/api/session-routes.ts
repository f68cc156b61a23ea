/** Signing a browser in and out. */
import type { FastifyReply, FastifyRequest } from 'fastify';
import { SECOND } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';
import * as bodies from '../../protocol/sessions.ts';
import { bearerToken } from '../operations/access/authorization-header.ts';
import { hashSecret } from '../operations/access/hashing.ts';
import * as sessions from '../operations/access/sessions.ts';
import type { Services } from '../operations/context.ts';
import { type App, answers, PUBLIC, READ } from './route.ts';

/** Anyone may send this body, and no allowance counts it. */
const MAX_REDEEM_BYTES = 1024;

/** Servers on one machine share the browser's cookies, so each session's has a name of its own. */
const cookieName = (proof: string): string => `boreal_${hashSecret(proof).slice(0, 8)}`;

function passOf({ headers }: FastifyRequest): sessions.Pass | undefined {
  const proof = headers['boreal-proof'];
  if (typeof proof !== 'string') return undefined;
  const pattern = new RegExp(`(?:^|; *)${cookieName(proof)}=(\\d{1,15}\\.[\\w-]+)`);
  const cookie = pattern.exec(headers.cookie ?? '')?.[1];
  return cookie === undefined ? undefined : { cookie, proof };
}

/** Of the token that the request's session stands for, if it has one. */
export function sessionTokenHash(
  request: FastifyRequest,
  services: () => Services,
): string | undefined {
  const pass = passOf(request);
  return pass && sessions.findSession(services(), pass)?.tokenHash;
}

/** A session that could make another would never have to end. */
function ownTokenHash({ headers }: FastifyRequest): string {
  const token = bearerToken(headers.authorization);
  if (token) return hashSecret(token);
  throw new Refusal('forbidden', 'Only a token can start a session; send one.');
}

function setCookie(reply: FastifyReply, { cookie, proof }: sessions.Pass, lastsMs: number): void {
  const { protocol, headers } = reply.request;
  // Behind a proxy that ends TLS, only the page's origin shows that there is any.
  const isSecure = protocol === 'https' || headers.origin?.startsWith('https:');
  const terms = `Path=/v1; Max-Age=${lastsMs / SECOND}; HttpOnly; SameSite=Strict`;
  reply.header(
    'set-cookie',
    `${cookieName(proof)}=${cookie}; ${terms}${isSecure ? '; Secure' : ''}`,
  );
}

export function addSessionRoutes(app: App, services: () => Services): void {
  const codes = new sessions.SignInCodes();
  const now = (): number => services().cluster.clock.now();

  async function signOut(reply: FastifyReply): Promise<void> {
    const pass = passOf(reply.request);
    if (!pass) return;
    await sessions.closeSession(services(), pass);
    setCookie(reply, { ...pass, cookie: '' }, 0);
  }

  /** It takes the place of any session that the browser had. */
  async function signIn(reply: FastifyReply, tokenHash: string): Promise<bodies.SessionView> {
    const { expires, ...pass } = await sessions.openSession(services(), tokenHash);
    await signOut(reply);
    setCookie(reply, pass, sessions.SESSION_MS);
    return { proof: pass.proof, expires };
  }

  app.post(
    '/v1/session',
    {
      config: READ,
      schema: { summary: 'Sign a browser in with a token', response: answers(bodies.session) },
    },
    (request, reply) => signIn(reply, ownTokenHash(request)),
  );
  app.post(
    '/v1/session/codes',
    {
      config: READ,
      schema: { summary: 'Make a code for a sign-in link', response: answers(bodies.signInCode) },
    },
    (request) => codes.issue(ownTokenHash(request), now()),
  );
  app.post(
    '/v1/session/redeem',
    {
      config: PUBLIC,
      bodyLimit: MAX_REDEEM_BYTES,
      schema: {
        summary: 'Sign a browser in with a code',
        security: [],
        body: bodies.redeemRequest,
        response: answers(bodies.session),
      },
    },
    ({ body }, reply) => signIn(reply, codes.redeem(body.code, now())),
  );
  app.delete(
    '/v1/session',
    { config: READ, schema: { summary: 'Sign out' } },
    async (_request, reply) => {
      await signOut(reply);
      return reply.code(204).send();
    },
  );
}
