/**
 * Reads a database URL as libpq, and so psql, does. Neither `URL` nor pg's own parser takes a list of
 * hosts, and pg gives `sslmode` other meanings. No message repeats a value: it may be a password.
 */
import { userInfo } from 'node:os';
import { z } from 'zod';
import { Refusal } from '../../model/errors.ts';
import { likelyMeant } from '../../model/schema.ts';
import { hostPort } from '../../protocol/addresses.ts';

const FORM = 'write it like postgres://user@host:5432/boreal, or leave it out for SQLite';
const URL_PARTS =
  /^postgres(?:ql)?:\/\/(?:(?<login>[^/?]*|[^/@]*)@)?(?<hosts>[^/?]*)(?:\/(?<dbname>[^?]*))?(?:\?(?<query>.*))?$/s;
const HOST_PARTS = /^(?:\[(?<ipv6>[^\]]+)\]|(?<name>[^:[]*))(?::(?<port>.*))?$/s;

const DEFAULT_PORT = 5432;
export const DEFAULT_SOCKET_DIRECTORY = '/var/run/postgresql';

const text = z.string().optional();
const whole = z.coerce.number('must be a whole number').int('must be a whole number').optional();
const choice = <const Words extends readonly string[]>(...words: Words) =>
  z.enum(words, `must be one of ${words.join(', ')}`).optional();
const tlsVersion = choice('TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3');

/** Under libpq's names. */
const parameters = z.object({
  host: text,
  hostaddr: text,
  port: text,
  dbname: text,
  user: text,
  password: text,
  passfile: text,
  options: text,
  application_name: text,
  connect_timeout: whole,
  sslmode: choice('disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'),
  sslrootcert: text,
  sslcrl: text,
  sslcert: text,
  sslkey: text,
  sslpassword: text,
  sslnegotiation: choice('postgres', 'direct'),
  ssl_min_protocol_version: tlsVersion,
  ssl_max_protocol_version: tlsVersion,
  channel_binding: choice('disable', 'prefer', 'require'),
  // These are taken only with values that ask for nothing more than Boreal does anyway: it finds
  // the one primary, speaks UTF-8, and drops a connection that is silent for a lease.
  target_session_attrs: choice('any', 'read-write', 'primary'),
  load_balance_hosts: choice('disable', 'random'),
  client_encoding: choice('UTF8', 'utf8', 'UTF-8', 'utf-8', 'auto'),
  gssencmode: choice('disable', 'prefer'),
  keepalives: whole,
  keepalives_idle: whole,
  keepalives_interval: whole,
  keepalives_count: whole,
  tcp_user_timeout: whole,
});

/** What stands in for a parameter that the URL lacks. */
const VARIABLES = {
  host: 'PGHOST',
  hostaddr: 'PGHOSTADDR',
  port: 'PGPORT',
  dbname: 'PGDATABASE',
  user: 'PGUSER',
  password: 'PGPASSWORD',
  passfile: 'PGPASSFILE',
  options: 'PGOPTIONS',
  application_name: 'PGAPPNAME',
  connect_timeout: 'PGCONNECT_TIMEOUT',
  sslmode: 'PGSSLMODE',
  sslrootcert: 'PGSSLROOTCERT',
  sslcrl: 'PGSSLCRL',
  sslcert: 'PGSSLCERT',
  sslkey: 'PGSSLKEY',
  sslnegotiation: 'PGSSLNEGOTIATION',
  ssl_min_protocol_version: 'PGSSLMINPROTOCOLVERSION',
  ssl_max_protocol_version: 'PGSSLMAXPROTOCOLVERSION',
  channel_binding: 'PGCHANNELBINDING',
};

type Parameters = z.output<typeof parameters>;

export interface Server {
  /** A name, an address, or the directory of a socket. */
  readonly host: string;
  /** Where to connect, in place of looking `host` up. */
  readonly address?: string;
  readonly port: number;
}

export interface PostgresUrl extends Omit<Parameters, 'host' | 'hostaddr' | 'port'> {
  readonly servers: readonly Server[];
  readonly user: string;
  readonly dbname: string;
  readonly sslmode: NonNullable<Parameters['sslmode']>;
}

const mistake = (message: string): Refusal => new Refusal('invalid', message);

function decoded(part = ''): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw mistake('it holds a % that starts no escape; write that as %25');
  }
}

function parameterIn(pair: string): [name: string, value: string] {
  const [, written, value] = /^(\w+)=(.*)$/s.exec(pair) ?? [];
  if (!written) throw mistake('after the ? write name=value&name=value, and any other & as %26');
  // JDBC's spelling, which libpq takes too.
  if (pair === 'ssl=true') return ['sslmode', 'require'];
  const known = Object.keys(parameters.shape);
  if (known.includes(written)) return [written, decoded(value)];
  const meant = likelyMeant(written, known);
  throw mistake(`${written} is not supported; ${meant ? `did you mean ${meant}?` : 'remove it'}`);
}

function parametersIn(url: string): Record<string, string> {
  const parts = URL_PARTS.exec(url)?.groups;
  const hosts = parts?.hosts?.split(',').map((host) => HOST_PARTS.exec(host)?.groups);
  if (!parts || !hosts?.every((host) => host !== undefined)) throw mistake(FORM);
  const [user, ...password] = parts.login?.split(':') ?? [];
  const beforeQuery = Object.entries({
    user: decoded(user),
    password: decoded(password.join(':')),
    host: decoded(hosts.map(({ ipv6, name }) => ipv6 ?? name).join()),
    port: decoded(hosts.map(({ port }) => port).join()),
    dbname: decoded(parts.dbname),
  });
  const query = (parts.query?.split('&') ?? []).filter(Boolean).map(parameterIn);
  return Object.fromEntries([...beforeQuery, ...query].filter(([, value]) => value !== ''));
}

function serversIn({ host, hostaddr, port = '' }: Parameters): Server[] {
  const [addresses, ports] = [hostaddr?.split(','), port.split(',')];
  const hosts = host?.split(',') ?? addresses ?? [''];
  if (addresses && addresses.length !== hosts.length) throw mistake('give each host a hostaddr');
  if (![1, hosts.length].includes(ports.length))
    throw mistake('give one port, or one for each host');
  return hosts.map((name, i) => {
    const number = Number(ports[i % ports.length] || DEFAULT_PORT);
    if (!Number.isInteger(number) || number < 1 || number > 65_535) {
      throw mistake('a port is a number from 1 to 65535; in a password, write / as %2F');
    }
    const address = addresses?.[i] || undefined;
    return { host: name || address || DEFAULT_SOCKET_DIRECTORY, address, port: number };
  });
}

function sslmodeOf({ sslmode, sslrootcert, sslnegotiation }: Parameters): PostgresUrl['sslmode'] {
  const mode = sslmode ?? (sslrootcert === 'system' ? 'verify-full' : 'prefer');
  // Anyone can get a certificate from a public CA, so only the name in it proves anything.
  if (sslrootcert === 'system' && mode !== 'verify-full') {
    throw mistake('sslrootcert=system needs sslmode=verify-full');
  }
  if (sslnegotiation === 'direct' && ['disable', 'allow', 'prefer'].includes(mode)) {
    throw mistake('sslnegotiation=direct needs sslmode=require, or a stricter one');
  }
  return mode;
}

/** Throws a Refusal that names the mistake. */
export function parsePostgresUrl(url: string, env = process.env): PostgresUrl {
  const inherited = Object.entries(VARIABLES).map(([name, variable]) => [
    name,
    env[variable] || undefined,
  ]);
  const parsed = parameters.safeParse({ ...Object.fromEntries(inherited), ...parametersIn(url) });
  if (!parsed.success) {
    const { path, message } = parsed.error.issues[0]!;
    throw mistake(`${String(path[0])} ${message}`);
  }
  const given = parsed.data;
  const { user = userInfo().username, dbname = user } = given;
  return { ...given, user, dbname, servers: serversIn(given), sslmode: sslmodeOf(given) };
}

export const isSocket = ({ host, address }: Server): boolean => host.startsWith('/') && !address;

export const nameOfServer = ({ host, port }: Server): string => hostPort(host, port);
