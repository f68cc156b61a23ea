/** Finds the primary among the servers of a URL, and connects to it as `sslmode` says. */
import { lookup } from 'node:dns/promises';
import { Socket } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import pg from 'pg';
import { SECOND } from '../../model/clock.ts';
import { messageOf, Refusal } from '../../model/errors.ts';
import { passwordFor, tlsFor } from './postgres-credentials.ts';
import { isSocket, nameOfServer, type PostgresUrl, type Server } from './postgres-url.ts';

/** What the name of every connection starts with. */
export const APPLICATION_NAME = 'boreal';

export interface Link {
  readonly client: pg.Client;
  readonly socket: Socket;
}

/** Keys and epochs are `bigint`, and all well below 2^53. */
const types = new pg.TypeOverrides();
types.setTypeParser(pg.types.builtins.INT8, Number);

const FIXES: readonly [codeAndMessage: RegExp, fix: string][] = [
  [/^28|SASL/, 'check the user in --database, its password and pg_hba.conf'],
  [/^3D000/, 'create that database, or check --database'],
  [/^42501/, 'let the user own the database, or its schema "boreal"'],
  [/certificate|SSL/, 'check sslmode and sslrootcert in --database'],
  [/^53100/, "make room on PostgreSQL's disk"],
];

/** Whether to use TLS, in the order to try. */
const TLS_TRIES = {
  disable: [false],
  allow: [false, true],
  prefer: [true, false],
  require: [true],
  'verify-ca': [true],
  'verify-full': [true],
};

const SILENT = 'it does not answer';
const HAS_NO_TLS = 'The server does not support SSL connections';

/** The cause of a failure of PostgreSQL, and how to fix it. */
export function causeOf(error: unknown): string {
  if (error instanceof Refusal) return error.message;
  const { code = '' } = error as { code?: string };
  const fix = FIXES.find(([pattern]) => pattern.test(`${code} ${messageOf(error)}`))?.[1];
  return `${messageOf(error) || code}; ${fix ?? 'check that it is running, and --database'}`;
}

export async function within<T>(timeoutMs: number, socket: Socket, answer: Promise<T>): Promise<T> {
  const timer = setTimeout(() => socket.destroy(new Error(SILENT)), timeoutMs);
  try {
    return await answer;
  } finally {
    clearTimeout(timer);
  }
}

/** Tries each address of each server in turn. A Refusal says what was wrong with each. */
export async function connectToPrimary(url: PostgresUrl, timeoutMs: number): Promise<Link> {
  const askedMs = (url.connect_timeout ?? 0) * SECOND;
  const limitMs = askedMs > 0 ? Math.min(askedMs, timeoutMs) : timeoutMs;
  const causes = new Set<string>();
  for (const server of url.servers) {
    const label = url.servers.length > 1 ? `${nameOfServer(server)}: ` : '';
    const note = (error: unknown): undefined => void causes.add(label + causeOf(error));
    for (const address of (await addressesOf(server, limitMs).catch(note)) ?? []) {
      const link = await connectTo(url, server, address, limitMs).catch(note);
      if (link) return link;
    }
  }
  throw new Refusal('unavailable', [...causes].join('. '));
}

/** One name may stand for the primary and its replicas. */
function addressesOf(server: Server, timeoutMs: number): Promise<string[]> {
  if (isSocket(server)) return Promise.resolve([server.host]);
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error('its name cannot be looked up')), timeoutMs);
    void lookup(server.address ?? server.host, { all: true })
      .then((found) => resolve(found.map(({ address }) => address)), reject)
      .finally(() => clearTimeout(timer));
  });
}

async function connectTo(
  url: PostgresUrl,
  server: Server,
  address: string,
  timeoutMs: number,
): Promise<Link> {
  const failures: Error[] = [];
  for (const isTls of isSocket(server) ? [false] : TLS_TRIES[url.sslmode]) {
    const link = linkTo(url, server, address, isTls && tlsFor(url, server));
    try {
      await within(timeoutMs, link.socket, signIn(link, url));
      return link;
    } catch (error) {
      // Try the other way, with or without TLS, only if the server itself refused this one.
      const isFinal =
        error instanceof Refusal || messageOf(error) === SILENT || link.socket.bytesRead === 0;
      link.socket.destroy();
      if (isFinal) throw error;
      failures.push(error as Error);
    }
  }
  const telling = failures.filter(({ message }) => failures.length === 1 || message !== HAS_NO_TLS);
  throw new Refusal('unavailable', [...new Set(telling.map(causeOf))].join('. '));
}

function linkTo(
  url: PostgresUrl,
  server: Server,
  address: string,
  ssl: ConnectionOptions | false,
): Link {
  const socket = new Socket();
  const config = {
    host: address,
    port: server.port,
    user: url.user,
    password: () => passwordFor(url, server),
    database: url.dbname,
    options: url.options,
    application_name: [APPLICATION_NAME, url.application_name].filter(Boolean).join(' '),
    ssl,
    sslnegotiation: (ssl && url.sslnegotiation) || 'postgres',
    enableChannelBinding: Boolean(ssl) && url.channel_binding !== 'disable',
  };
  const client = new pg.Client({ ...config, stream: () => socket, types });
  client.on('error', () => socket.destroy());
  return { client, socket };
}

async function signIn({ client }: Link, url: PostgresUrl): Promise<void> {
  if (url.channel_binding === 'require') insistOnChannelBinding(client);
  await client.connect();
  if (client.connection.stream.errored) throw client.connection.stream.errored;
  const { rows } = await client.query<{ isReplica: boolean; readOnly: string }>(
    `SELECT pg_is_in_recovery() AS "isReplica",
       current_setting('transaction_read_only') AS "readOnly"`,
  );
  if (rows[0]!.readOnly === 'off') return;
  const state = rows[0]!.isReplica ? 'a replica' : 'read-only';
  throw new Refusal('unavailable', `it is ${state}; name the primary, or list every host`);
}

/** pg binds the channel where it can, and would otherwise send the password all the same. */
function insistOnChannelBinding({ connection, ssl }: pg.Client): void {
  let isBound = false;
  connection.on('message', ({ name, mechanisms }: { name: string; mechanisms?: string[] }) => {
    if (isBound || !name.startsWith('authentication')) return;
    if (ssl && mechanisms?.includes('SCRAM-SHA-256-PLUS')) return;
    if (name === 'authenticationSASLContinue') return;
    if (name === 'authenticationSASLFinal') isBound = true;
    else {
      const cause = 'channel_binding=require needs TLS, and scram-sha-256 in pg_hba.conf';
      connection.stream.destroy(new Refusal('unavailable', cause));
    }
  });
}
