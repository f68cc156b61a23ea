/** TLS between real servers, agents and clients, with OpenSSL as an independent judge. */
import { execFileSync, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { collect } from '../../src/cli/iterate.ts';
import { BorealClient } from '../../src/index.ts';
import { CLI, killNow, printed, workspace } from '../support/cluster.ts';
import { POSTGRES_BIN, Postgres } from '../support/postgres.ts';

const lacks = (program) => spawnSync(program, ['version']).error !== undefined && !process.env.CI;
const NEEDS_OPENSSL = 'needs openssl';

function site() {
  const space = workspace();
  const read = (...path) => readFileSync(join(space.dir, ...path), 'utf8').trim();
  const flagsOf = (name) => [
    'server',
    '--data-dir',
    join(space.dir, name),
    '--listen',
    '127.0.0.1:0',
  ];

  async function serve(name, ...flags) {
    const run = space.start(...flagsOf(name), '--json', ...flags);
    const { url, ca } = JSON.parse((await printed(run, /^\{"url".*/m))[0]);
    const token = read(name, 'admin.token');
    const clientWith = (trusted) => new BorealClient({ address: url, token, ca: trusted });
    return { run, url, ca, token, clientWith };
  }

  function enrol(server, url, ...flags) {
    const dataDir = join(space.dir, `h${space.agentDirs.size}`);
    space.agentDirs.add(dataDir);
    const joining = ['--server', url, '--token-file', join(space.dir, server, 'agent.token')];
    return space.start(
      'agent',
      ...joining,
      '--data-dir',
      dataDir,
      '--name',
      dataDir.slice(-2),
      ...flags,
    );
  }

  /** A certificate that is its own CA. Gives the server's flags. */
  function certify(name, names = 'IP:127.0.0.1') {
    const [cert, key] = [`${name}.crt`, `${name}.key`].map((file) => join(space.dir, file));
    const kind = '-x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2'.split(' ');
    const about = ['-subj', `/CN=${name}`, '-addext', `subjectAltName=${names}`];
    execFileSync('openssl', ['req', ...kind, ...about, '-out', cert, '-keyout', key], {
      stdio: 'pipe',
    });
    return { cert, key, flags: ['--tls-cert', cert, '--tls-key', key] };
  }
  return { ...space, read, flagsOf, serve, enrol, certify };
}

const distrust = (words) => ({
  message: expect.stringMatching(new RegExp(`${words}.*set BOREAL_CA`)),
});

test('the command that the server prints adds a host, over TLS, and a job runs there', async () => {
  const { dir, start, flagsOf, spawnProgram, agentDirs, env, read, boreal, file } = site();
  const server = start(...flagsOf('s'), '--tls');
  const [, command, url, pin] = await printed(
    server,
    /^ +(boreal agent .* (https:\S+) --ca (\S+).*)/m,
  );
  const token = read('s', 'agent.token');
  expect(server.stdout + server.stderr).not.toContain(token);
  agentDirs.add(join(dir, 'h'));
  const here = command
    .replace('boreal', `exec "${process.execPath}" "${CLI}"`)
    .replace('/var/lib/boreal-agent', join(dir, 'h'));
  // As on a terminal, where the token is printed too.
  env.BOREAL_AGENT_TOKEN = token;
  await printed(
    spawnProgram('sh', ['-c', here.replace(/--token-file.*/, '')]),
    /Connected to https/,
  );

  Object.assign(env, { BOREAL_ADDR: url, BOREAL_CA: pin, BOREAL_TOKEN: read('s', 'admin.token') });
  const job = {
    role: 'www',
    name: 'hi',
    kind: 'batch',
    command: 'echo "hello[$BOREAL_AGENT_TOKEN]"',
  };
  expect(await boreal('run', file(job))).toMatchObject({ code: 0 });
  expect((await boreal('logs', 'hi')).stdout).toContain('hello[]');
  env.BOREAL_ADDR = url.replace('https', 'http');
  expect((await boreal('status')).stderr).toContain('begin BOREAL_ADDR with https://');
});

test('the generated certificate passes strict checks, and the CA outlasts a restart', async ({
  skip,
}) => {
  skip(lacks('openssl'), NEEDS_OPENSSL);
  const { serve, dir, boreal, flagsOf } = site();
  const { run, url, ca, clientWith } = await serve('s', '--tls', '--tls-name', 'boreal.example');
  const caFile = join(dir, 's', 'ca.crt');
  const openssl = (...args) => execFileSync('openssl', args, { encoding: 'utf8', stdio: 'pipe' });
  const strictly = ['-CAfile', caFile, '-x509_strict', '-verify_return_error', '-verify_hostname'];
  expect(
    openssl('s_client', '-connect', new URL(url).host, ...strictly, 'boreal.example'),
  ).toContain('Verification: OK');
  expect(() =>
    openssl('s_client', '-connect', new URL(url).host, ...strictly, 'other.example'),
  ).toThrow('mismatch');
  const fingerprint = openssl('x509', '-in', caFile, '-noout', '-fingerprint', '-sha256');
  expect(fingerprint.replaceAll(':', '').toLowerCase()).toContain(ca.slice('sha256:'.length));
  expect(await clientWith(caFile).whoami()).toMatchObject({ name: 'admin' });
  await expect(clientWith(undefined).whoami()).rejects.toMatchObject(distrust('self.signed'));

  await killNow(run);
  const again = await serve('s', '--tls');
  expect(again.ca).toBe(ca);
  await killNow(again.run);
  rmSync(join(dir, 's', 'ca.key'));
  expect((await boreal(...flagsOf('s'), '--tls')).stderr).toContain(
    'copy both from another server',
  );
});

test('a server that only shows the pinned CA, or has another, is sent nothing', async ({
  skip,
}) => {
  skip(lacks('openssl'), NEEDS_OPENSSL);
  const { serve, enrol, certify, read } = site();
  const [{ ca, token }, other] = await Promise.all([serve('s', '--tls'), serve('other', '--tls')]);
  await expect(other.clientWith(ca).whoami()).rejects.toMatchObject(
    distrust('not from the pinned CA'),
  );
  await expect(other.clientWith(ca.slice(0, -1)).whoami()).rejects.toThrow('copy it again');
  expect(await enrol('other', other.url, '--ca', ca).ended).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/cannot be trusted .* give --ca/),
  });

  certify('mock', 'DNS:server.boreal.internal,IP:127.0.0.1');
  const heard = [];
  const pair = { key: read('mock.key'), cert: `${read('mock.crt')}\n${read('s', 'ca.crt')}` };
  const mock = createServer(pair, (request, response) =>
    response.end(String(heard.push(request.url))),
  );
  await once(mock.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void mock.close());
  const address = `https://127.0.0.1:${mock.address().port}`;
  await expect(new BorealClient({ address, token, ca }).whoami()).rejects.toMatchObject(
    distrust(''),
  );
  expect(heard).toEqual([]);
});

test('your own certificate is served, and replaced without a restart', async ({ skip }) => {
  skip(lacks('openssl'), NEEDS_OPENSSL);
  const { serve, enrol, certify, boreal, flagsOf } = site();
  const [live, next, misnamed] = [
    certify('live'),
    certify('next'),
    certify('far', 'DNS:far.example'),
  ];
  const { run, url, clientWith } = await serve('s', ...live.flags);
  const agent = enrol('s', url, '--ca', live.cert);
  await printed(agent, /Connected/);

  copyFileSync(next.cert, live.cert);
  await printed(run, /no pair.*Keeping the old certificate/);
  copyFileSync(next.key, live.key);
  await printed(run, /Serving a new certificate/);
  expect(await clientWith(next.cert).cluster()).toMatchObject({ hosts: { up: 1 } });

  const far = await serve('far', ...misnamed.flags);
  await expect(far.clientWith(misnamed.cert).whoami()).rejects.toMatchObject(distrust('altnames'));
  const wrong = await Promise.all([
    boreal(...flagsOf('a'), '--tls-cert', next.cert),
    boreal(...flagsOf('b'), '--tls-cert', next.cert, '--tls-key', misnamed.key),
    boreal(...flagsOf('c'), ...next.flags, '--tls-ca', next.key),
  ]);
  expect(wrong.map(({ stderr }) => stderr)).toEqual(
    ['give both', 'they are no pair', 'holds no certificate'].map((words) =>
      expect.stringContaining(words),
    ),
  );
});

test('a standby forwards over TLS, its own tokens work at once, and it needs the key to lead', async ({
  skip,
}) => {
  skip(!POSTGRES_BIN && !process.env.CI, 'needs PostgreSQL');
  const postgres = new Postgres();
  onTestFinished(() => postgres.close());
  await postgres.start();
  const shared = ['--tls', '--database', await postgres.createDatabase()];
  const { serve, enrol, dir } = site();
  function copy(to, ...files) {
    mkdirSync(join(dir, to));
    for (const file of files) copyFileSync(join(dir, 'a', file), join(dir, to, file));
  }
  const first = await serve('a', ...shared);
  const { ca } = first;
  copy('b', 'ca.key', 'ca.crt');
  const keyless = await serve('b', ...shared);
  expect(await keyless.clientWith(ca).whoami()).toMatchObject({ name: 'admin-2', scope: 'admin' });
  await printed(first.run, /lacks the leader's secrets.key/);
  await printed(enrol('b', keyless.url, '--ca', ca), /Connected/);
  await keyless.clientWith(ca).setSecret('www', 'db', 'kept');
  await first.clientWith(ca).revokeToken('admin-2');

  await killNow(first.run);
  expect(await keyless.run.ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('secrets.key is missing'),
  });
  copy('c', 'ca.key', 'ca.crt', 'secrets.key');
  const { url } = await serve('c', ...shared);
  const holding = (token) => new BorealClient({ address: url, token, ca });
  expect(await collect(holding(first.token).audit({ action: 'secret' }))).toMatchObject([
    { actor: 'admin-2', address: '127.0.0.1 via 127.0.0.1' },
  ]);
  await expect(holding(keyless.token).whoami()).rejects.toMatchObject({ code: 'unauthenticated' });
});
