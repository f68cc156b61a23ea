/** Each URL is given to psql too, against a real PostgreSQL whose certificate is from a private CA. */
import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { directoryWith } from '../../../test/support/files.ts';
import { freePort, POSTGRES_BIN, Postgres } from '../../../test/support/postgres.ts';
import { PostgresSession, postgresRefusal } from './postgres-session.ts';
import { parsePostgresUrl } from './postgres-url.ts';

const PSQL = process.env.BOREAL_TEST_PSQL ?? join(POSTGRES_BIN ?? '', 'psql');
const isEquipped = POSTGRES_BIN && spawnSync('openssl', ['version']).status === 0;

const HOW = `SELECT current_user || ' ' || CASE WHEN inet_client_addr() IS NULL THEN 'socket'
  WHEN ssl THEN 'tls' ELSE 'plain' END AS how FROM pg_stat_ssl WHERE pid = pg_backend_pid()`;

const HBA = `local all all trust
hostssl all tlsonly all trust
hostnossl all plainonly all trust
hostssl all certified all cert
host all secret all scram-sha-256
host all careless all password
host all anyone all trust
`;

describe.skipIf(!isEquipped && !process.env.CI)(
  'beside psql (needs PostgreSQL and openssl)',
  () => {
    const cleanups = [];
    let server;
    let dir;
    let deadPort;

    function certify(name, subject, ...more) {
      const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'];
      const files = ['-keyout', `${name}.key`, '-out', `${name}.crt`];
      const request = ['req', '-x509', ...key, ...files, '-subj', `/CN=${subject}`, ...more];
      execFileSync('openssl', request, { cwd: dir, stdio: 'pipe' });
    }

    beforeAll(async () => {
      dir = directoryWith({}, (cleanup) => cleanups.push(cleanup));
      const signed = ['-CA', 'ca.crt', '-CAkey', 'ca.key'];
      certify('ca', 'ours');
      certify('other', 'theirs');
      certify('server', '127.0.0.9', ...signed, '-addext', 'subjectAltName=DNS:localhost');
      certify('client', 'certified', ...signed);
      const passwords = 'elsewhere:*:*:*:no\n*:*:postgres:secret:p@ss\\:w/rd+\n';
      writeFileSync(join(dir, 'passwords'), passwords, { mode: 0o600 });
      mkdirSync(join(dir, 'home/.postgresql'), { recursive: true });
      copyFileSync(join(dir, 'ca.crt'), join(dir, 'home/.postgresql/root.crt'));
      copyFileSync(join(dir, 'passwords'), join(dir, 'home/.pgpass'));

      server = new Postgres();
      cleanups.push(() => server.close());
      for (const name of ['ca.crt', 'server.crt', 'server.key']) {
        server.write(name, readFileSync(join(dir, name)));
      }
      server.write('postgresql.auto.conf', "ssl = on\nssl_ca_file = 'ca.crt'\n");
      server.write('pg_hba.conf', HBA);
      await server.start();
      const roles = ['anyone', 'tlsonly', 'plainonly', 'certified', 'secret', 'careless'];
      await server.query(
        roles.map((r) => `CREATE ROLE ${r} LOGIN PASSWORD 'p@ss:w/rd+';`).join(''),
      );
      deadPort = await freePort();
    });
    afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));
    afterEach(() => vi.unstubAllEnvs());

    const filled = (text) =>
      text
        .replaceAll('HERE', '127.0.0.1:PORT/postgres')
        .replaceAll('PASSWORD@', 'p%40ss:w%2Frd+@')
        .replaceAll('PORT', server.port)
        .replaceAll('DEAD', deadPort)
        .replaceAll('ESCAPED', encodeURIComponent(server.dir))
        .replaceAll('SOCKET', server.dir)
        .replaceAll('DIR', dir);

    /** Who each became and by which way, or else Boreal's message and psql's `refused`. */
    async function connect(form, variables = {}) {
      const url = `postgres://${filled(form)}`;
      for (const [name, value] of Object.entries({ HOME: 'DIR', ...variables })) {
        vi.stubEnv(name, filled(value));
      }
      const { stdout } = spawnSync(PSQL, ['-XAtw', '-c', HOW, url], { encoding: 'utf8' });
      const session = new PostgresSession(url, 30_000);
      const boreal = await session
        .use((query) => query(HOW))
        .then(
          ([{ how }]) => how,
          (error) => postgresRefusal(url, error).message,
        );
      await session.close();
      return { boreal, psql: stdout.trim() || 'refused' };
    }

    test.for([
      ['anyone@HERE', 'anyone tls'],
      ['tlsonly@HERE', 'tlsonly tls'],
      ['plainonly@HERE', 'plainonly plain'],
      ['anyone@HERE?sslmode=disable', 'anyone plain'],
      ['anyone@HERE?sslmode=allow', 'anyone plain'],
      ['tlsonly@HERE?sslmode=allow', 'tlsonly tls'],
      ['anyone@HERE?sslmode=require', 'anyone tls'],
      ['anyone@HERE?ssl=true', 'anyone tls'],
      ['anyone@HERE?sslmode=require&sslrootcert=DIR/ca.crt', 'anyone tls'],
      ['anyone@HERE?sslmode=verify-ca&sslrootcert=DIR/ca.crt', 'anyone tls'],
      ['anyone@HERE?sslmode=verify-ca', 'anyone tls', { HOME: 'DIR/home' }],
      ['anyone@localhost:PORT/postgres?sslmode=verify-full&sslrootcert=DIR/ca.crt', 'anyone tls'],
      [
        'anyone@127.0.0.9:PORT/postgres?hostaddr=127.0.0.1&sslmode=verify-full',
        'anyone tls',
        { PGSSLROOTCERT: 'DIR/ca.crt' },
      ],
      ['certified@HERE?sslcert=DIR/client.crt&sslkey=DIR/client.key', 'certified tls'],
      ['anyone@127.0.0.1:DEAD,[::1]:DEAD,HERE?target_session_attrs=read-write', 'anyone tls'],
      ['/postgres?host=127.0.0.1,127.0.0.1&port=DEAD,PORT&user=anyone', 'anyone tls'],
      ['anyone@/postgres?host=SOCKET&port=PORT', 'anyone socket'],
      ['anyone@:PORT/postgres?host=SOCKET&sslmode=verify-full', 'anyone socket'],
      ['anyone@ESCAPED:PORT?dbname=postgres', 'anyone socket'],
      [
        '',
        'anyone plain',
        {
          PGHOST: '127.0.0.1',
          PGPORT: 'PORT',
          PGUSER: 'anyone',
          PGDATABASE: 'postgres',
          PGSSLMODE: 'disable',
        },
      ],
      ['secret:PASSWORD@HERE', 'secret tls'],
      ['secret@HERE?password=p@ss:w/rd+&sslmode=disable', 'secret plain'],
      ['secret@HERE?passfile=DIR/passwords', 'secret tls'],
      ['secret@HERE', 'secret tls', { HOME: 'DIR/home' }],
      ['secret:PASSWORD@HERE?sslmode=require&channel_binding=require', 'secret tls'],
      [
        'anyone@HERE?connect_timeout=20&keepalives_idle=9&application_name=x&options=-c%20jit%3Doff',
        'anyone tls',
      ],
    ])('%s connects as %s', async ([form, how, variables]) => {
      expect(await connect(form, variables)).toEqual({ boreal: how, psql: how });
    });

    test.for([
      ['plainonly@HERE?sslmode=require', 'pg_hba.conf'],
      ['anyone@HERE?sslmode=require&sslrootcert=DIR/other.crt', 'check sslmode and sslrootcert'],
      ['anyone@HERE?sslmode=verify-full&sslrootcert=DIR/ca.crt', 'does not match'],
      ['anyone@HERE?sslmode=verify-full', 'needs a CA; add sslrootcert=FILE'],
      ['anyone@HERE?sslmode=verify-ca&sslrootcert=/dev/null', 'holds no certificate'],
      ['secret@HERE', 'asks for a password'],
      ['secret:wrong@HERE', 'password authentication failed'],
      ['anyone@HERE?channel_binding=require', 'channel_binding=require needs'],
      ['careless:PASSWORD@HERE?channel_binding=require', 'channel_binding=require needs'],
      ['secret:PASSWORD@HERE?channel_binding=require&sslmode=disable', 'needs TLS'],
      ['anyone@127.0.0.1:DEAD,127.0.0.1:PORT/none', 'ECONNREFUSED.*does not exist'],
    ])('%s is refused: %s', async ([form, cause]) => {
      expect(await connect(form)).toEqual({
        boreal: expect.stringMatching(cause),
        psql: 'refused',
      });
    });

    test("sslrootcert=system trusts the system's CAs, and checks the name", async () => {
      const version = Number(
        /\d+/.exec(execFileSync(PSQL, ['--version'], { encoding: 'utf8' }))[0],
      );
      for (const [host, ca, how] of [
        ['localhost', 'ca', 'anyone tls'],
        ['127.0.0.1', 'ca', 'refused'],
        ['localhost', 'other', 'refused'],
      ]) {
        const form = `anyone@${host}:PORT/postgres?sslrootcert=system`;
        const { boreal, psql } = await connect(form, { SSL_CERT_FILE: `DIR/${ca}.crt` });
        expect(boreal).toMatch(how === 'refused' ? /certificate/ : how);
        // An earlier psql takes `system` for the name of a file.
        if (version >= 16) expect(psql).toBe(how);
      }
    });

    test('a CA that is named and missing is refused, where psql would verify nothing', async () => {
      expect(await connect('anyone@HERE?sslmode=require&sslrootcert=DIR/none.crt')).toEqual({
        boreal: expect.stringMatching(/none.crt.*check sslrootcert/),
        psql: 'anyone tls',
      });
    });
  },
);

test.for([
  ['mysql://u:hunter2@h/d', 'write it like postgres://'],
  ['postgres://u:hunter2/x@h/d', 'write / as %2F'],
  ['postgres://u:hunter2%@h/d', 'write that as %25'],
  ['postgres://h/d?password=a&hunter2', 'any other & as %26'],
  ['postgres://h/d?sslmod=require', 'sslmod is not supported; did you mean sslmode?'],
  ['postgres://h/d?service=boreal', 'service is not supported; remove it'],
  ['postgres://h/d?sslmode=no-verify', 'sslmode must be one of disable, allow, prefer'],
  ['postgres://h/d?sslrootcert=system&sslmode=require', 'needs sslmode=verify-full'],
  ['postgres://h/d?target_session_attrs=standby', 'must be one of any, read-write, primary'],
  ['postgres://a,b,c/d?port=1,2', 'give one port, or one for each host'],
])('%s is a mistake, which is named without the password', ([url, message]) => {
  expect(() => parsePostgresUrl(url, {})).toThrow(message);
  expect(() => parsePostgresUrl(url, {})).not.toThrow('hunter2');
});
