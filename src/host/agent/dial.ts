import * as http from 'node:http';
import * as https from 'node:https';
import { json } from 'node:stream/consumers';
import { WebSocket } from 'ws';
import { SECOND } from '../../model/clock.ts';
import { CREDENTIAL_HEADER, HOST_HEADER, MAX_FRAME_BYTES } from '../../protocol/agent.ts';

const FETCH_TIMEOUT_MS = 2 * SECOND;

/** Who is calling. */
export interface Caller {
  readonly name: string;
  readonly credential: string;
  /** Needed only until the server knows the host. */
  readonly token: string | undefined;
  /** Decides which certificates to accept. Default: those of the public CAs. */
  readonly trust?: https.Agent;
}

const urlOf = ({ origin, pathname }: URL, path: string): string =>
  origin + pathname.replace(/\/$/, '') + path;

/** Opens a WebSocket to `path` on the server: wss for an https URL. Follows no redirect. */
export function dial(server: URL, path: string, caller: Caller): WebSocket {
  return new WebSocket(urlOf(server, path).replace(/^http/, 'ws'), {
    headers: {
      [HOST_HEADER]: caller.name,
      [CREDENTIAL_HEADER]: caller.credential,
      ...(caller.token !== undefined && { authorization: `Bearer ${caller.token}` }),
    },
    agent: server.protocol === 'https:' ? caller.trust : undefined,
    maxPayload: MAX_FRAME_BYTES,
    perMessageDeflate: false,
  });
}

/** Reads a route that needs no token, whatever its status. */
export function fetchJson(server: URL, path: string, { trust }: Caller): Promise<unknown> {
  const { get } = server.protocol === 'https:' ? https : http;
  const options = {
    agent: (server.protocol === 'https:' && trust) || false,
    signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
  };
  return new Promise((resolve, reject) => {
    get(urlOf(server, path), options, (response) => resolve(json(response))).on('error', reject);
  });
}
