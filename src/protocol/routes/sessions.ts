/** Signing a browser in and out. */
import * as sessions from '../sessions.ts';
import type { RouteTable } from './route.ts';

/** Small, because anyone may send this body and no rate limit counts it. */
const MAX_REDEEM_BYTES = 1024;

export const sessionRoutes = {
  'POST /v1/session': {
    access: 'read',
    summary: 'Sign a browser in with a token',
    reply: sessions.session,
  },
  'POST /v1/session/codes': {
    access: 'read',
    summary: 'Make a code for a sign-in link',
    reply: sessions.signInCode,
  },
  'POST /v1/session/redeem': {
    access: 'public',
    summary: 'Sign a browser in with a code',
    body: sessions.redeemRequest,
    bodyLimit: MAX_REDEEM_BYTES,
    reply: sessions.session,
  },
  'DELETE /v1/session': { access: 'read', summary: 'Sign out' },
} satisfies RouteTable;
