/** The certificates and the password for a connection, from the files that libpq would read. */
import { existsSync, readFileSync, statSync } from 'node:fs';
import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { type ConnectionOptions, checkServerIdentity, type PeerCertificate } from 'node:tls';
import { messageOf, Refusal } from '../../model/errors.ts';
import { textOf } from '../../model/text.ts';
import { DEFAULT_SOCKET_DIRECTORY, type PostgresUrl, type Server } from './postgres-url.ts';

/** Where Debian, Red Hat, SUSE and macOS keep their CAs. Node 20 knows only those it was built with. */
const SYSTEM_CAS = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

/** A file that is named must be there. libpq would go on without it, and verify nothing. */
function fileFor(parameter: string, named: string | undefined, usual: string): string | undefined {
  const path = named ?? join(homedir(), usual);
  if (named === undefined && !existsSync(path)) return undefined;
  try {
    return textOf(readFileSync(path));
  } catch (error) {
    throw new Refusal('unavailable', `${messageOf(error)}; check ${parameter} in --database`);
  }
}

function systemCas(): string {
  const path = process.env.SSL_CERT_FILE || SYSTEM_CAS.find((each) => existsSync(each));
  if (path) return path;
  throw new Refusal('unavailable', 'this system has no CAs; name their file in SSL_CERT_FILE');
}

/** libpq also takes an address in the common name, unless the certificate lists addresses. */
function checkName(host: string, certificate: PeerCertificate): Error | undefined {
  const isListed = certificate.subjectaltname?.includes('IP Address:');
  if (isIP(host) && !isListed && certificate.subject?.CN === host) return undefined;
  return checkServerIdentity(host, certificate);
}

/** Read for each connection, so that a renewed certificate needs no restart. */
export function tlsFor(url: PostgresUrl, { host }: Server): ConnectionOptions {
  const roots = url.sslrootcert === 'system' ? systemCas() : url.sslrootcert;
  const ca = fileFor('sslrootcert', roots, '.postgresql/root.crt');
  if (ca === undefined && url.sslmode.startsWith('verify-')) {
    throw new Refusal(
      'unavailable',
      `sslmode=${url.sslmode} needs a CA; add sslrootcert=FILE, or sslrootcert=system for a public one`,
    );
  }
  // Node would treat an empty CA as none given, and trust the public CAs.
  if (ca !== undefined && !ca.includes('CERTIFICATE-----')) {
    throw new Refusal('unavailable', "sslrootcert holds no certificate; give a CA's, in PEM");
  }
  const cert = fileFor('sslcert', url.sslcert, '.postgresql/postgresql.crt');
  return {
    ca,
    crl: ca && fileFor('sslcrl', url.sslcrl, '.postgresql/root.crl'),
    // With a CA at hand, every mode checks the chain. Only the strictest checks the name.
    rejectUnauthorized: ca !== undefined,
    checkServerIdentity: (_, certificate) =>
      url.sslmode === 'verify-full' ? checkName(host, certificate) : undefined,
    servername: isIP(host) ? undefined : host,
    cert,
    key: cert && fileFor('sslkey', url.sslkey, '.postgresql/postgresql.key'),
    passphrase: url.sslpassword,
    minVersion: url.ssl_min_protocol_version,
    maxVersion: url.ssl_max_protocol_version,
  };
}

/** `host:port:database:user:password`, where `*` is any and a backslash escapes. */
const PASSFILE_FIELD = /(?<=^|:)(?:\\.|[^:])*/g;

const unescaped = (field = ''): string => field.replace(/\\(.)/g, '$1');

/** For when PostgreSQL asks for one. */
export function passwordFor(url: PostgresUrl, { host, port }: Server): string {
  if (url.password !== undefined) return url.password;
  const lines = fileFor('passfile', url.passfile, '.pgpass')?.split('\n') ?? [];
  const path = url.passfile ?? join(homedir(), '.pgpass');
  if (lines.length > 0 && statSync(path).mode & 0o077) {
    throw new Refusal('unavailable', `others can use ${path}; run "chmod 600" on it`);
  }
  const name = host === DEFAULT_SOCKET_DIRECTORY ? 'localhost' : host;
  const wanted = [name, String(port), url.dbname, url.user];
  for (const line of lines) {
    const fields = line.match(PASSFILE_FIELD) ?? [];
    if (wanted.every((part, i) => fields[i] === '*' || unescaped(fields[i]) === part)) {
      return unescaped(fields[4]);
    }
  }
  throw new Refusal('unavailable', `it asks for a password; put that in --database, or in ${path}`);
}
