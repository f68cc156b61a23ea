import type { SessionView } from '../../../src/protocol/sessions.ts';
import { cell } from '../lib/cell.ts';
import { cache } from './cache.ts';
import { hasStatus, json, proof, send, wasTurnedAway } from './http.ts';

/** Of the sign-in link with which the page was opened. */
export const link = cell<{ readonly isPending?: true; readonly error?: Error }>({});

// What one session read is not shown to the next.
proof.watch(() => cache.clear());

function begin(session: SessionView): void {
  wasTurnedAway.set(false);
  link.set({});
  proof.set(session.proof);
}

export async function signIn(token: string): Promise<void> {
  if (!/^[!-~]+$/.test(token)) throw new Error('That is not a token; copy it again.');
  try {
    begin(await json('POST /v1/session', { headers: { authorization: `Bearer ${token}` } }));
  } catch (error) {
    if (!hasStatus(error, 401)) throw error;
    throw new Error('The server did not accept that token; it may have expired or been revoked.');
  }
}

export async function signOut(): Promise<void> {
  // Even if the server is away, the cookie is of no use once the proof is gone.
  await send('DELETE /v1/session').catch(() => {});
  proof.set(null);
}

/** The code is in the fragment, which no server or proxy logs, and is wiped from the history. */
export function followSignInLinks(): void {
  const follow = (): void => {
    const code = new URLSearchParams(location.hash.slice(1)).get('code');
    if (code === null || location.pathname !== '/sign-in') return;
    history.replaceState(null, '', '/');
    link.set({ isPending: true });
    json('POST /v1/session/redeem', { body: { code } }).then(begin, (error: Error) =>
      link.set({ error }),
    );
  };
  follow();
  addEventListener('hashchange', follow);
}
