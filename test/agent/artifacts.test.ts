import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import tar from 'tar-stream';
import { expect, onTestFinished, test } from 'vitest';
import { ZipFile } from 'yazl';
import { eventually, printed } from '../support/cluster.ts';
import { AGENT_USERS, startWorkbench } from '../support/workbench.ts';

const MIB = 2 ** 20;

function tarOf(...entries) {
  const archive = tar.pack();
  for (const { content = '', ...header } of entries) archive.entry(header, content);
  archive.finalize();
  return buffer(archive);
}

function zipOf(...entries) {
  const archive = new ZipFile();
  for (const { name, content, mode } of entries)
    archive.addBuffer(Buffer.from(content), name, { mode });
  archive.end();
  return buffer(archive.outputStream);
}

async function startFileServer() {
  const answers = new Map();
  const asked = [];
  const server = createServer((request, response) => {
    asked.push(request.url);
    const answer = answers.get(request.url);
    if (answer) answer(response);
    else response.writeHead(404).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  /** Gives the artifact that asks for `content`, whatever `answer` then sends. */
  const offer = (path, content, answer = (response) => response.end(content)) => {
    answers.set(path, answer);
    const checksum = `sha256:${createHash('sha256').update(content).digest('hex')}`;
    return { url: `http://127.0.0.1:${server.address().port}${path}`, checksum };
  };
  return { offer, asked };
}

test.for(AGENT_USERS)(
  'artifacts are fetched once and unpacked by an agent that is %s',
  async (user) => {
    const { boreal, ended } = await startWorkbench({ user });
    const { offer, asked } = await startFileServer();
    const script = (word) => `#!/bin/sh\necho ${word}\n`;
    const app = gzipSync(
      await tarOf(
        { name: './', type: 'directory' },
        { name: 'v1/run', mode: 0o4755, content: script('tar') },
        { name: 'v1/same', type: 'link', linkname: 'v1/run' },
        { name: 'current', type: 'symlink', linkname: 'v1' },
      ),
    );
    const zip = await zipOf(
      { name: 'a/run', mode: 0o100755, content: script('zip') },
      { name: 'b', mode: 0o120777, content: 'a' },
    );
    offer('/real', script('plain'));
    const artifacts = [
      offer('/app.tgz', app, (response) => response.setHeader('content-encoding', 'gzip').end(app)),
      { ...offer('/pack', zip), unpack: 'zip', to: 'lib' },
      offer('/data.tar', await tarOf({ name: 'data', content: 'data\n' })),
      {
        ...offer('/tool', script('plain'), (it) => it.writeHead(302, { location: '/real' }).end()),
        executable: true,
      },
    ];
    const command = `current/same; lib/b/run; ./tool; cat data; echo spoilt >data
    find . ! -user "$(id -u)" -o -perm -4000`;
    await ended('first', { artifacts, command, instances: 3 });
    await ended('later', { artifacts, command });
    expect((await boreal('logs', 'later')).stdout).toBe('tar\nzip\nplain\ndata\n');
    expect(asked).toEqual(['/app.tgz', '/pack', '/data.tar', '/tool', '/real']);
  },
);

test('a bad artifact fails its task with the cause, and writes nothing outside', async () => {
  const { dir, ended } = await startWorkbench();
  const { offer } = await startFileServer();
  const outside = join(dir, 'outside');
  mkdirSync(outside);
  writeFileSync(join(outside, 'file'), 'safe\n');
  const away = { name: 'away', type: 'symlink', linkname: outside };
  const zeros = { name: 'zeros', content: Buffer.alloc(3 * MIB) };
  const whole = await tarOf({ name: 'file', content: randomBytes(100_000) });
  const zip = (await zipOf({ name: 'xx/file', content: 'x' })).toString('latin1');
  const cases = [
    ['HTTP 404', offer('/gone?signature=hush', '', (it) => it.writeHead(404).end())],
    ['its checksum is sha256:2d7116', offer('/changed', 'y', (it) => it.end('x'))],
    ['hung up', offer('/cut', 'xy', (it) => it.write('x', () => it.destroy()))],
    ['redirected', offer('/loop', '', (it) => it.writeHead(302, { location: '/loop' }).end())],
    ['raise resources.disk', offer('/endless', '', (it) => it.write(zeros.content))],
    ['raise resources.disk', offer('/bomb.tgz', gzipSync(await tarOf(zeros)))],
    ['raise resources.disk', offer('/bomb.zip', await zipOf(zeros))],
    ['outside the sandbox', offer('/up.tar', await tarOf({ name: '../../../../outside/file' }))],
    ['outside the sandbox', offer('/top.tar', await tarOf({ name: `${outside}/file` }))],
    ['both a directory and', offer('/through.tar', await tarOf(away, { name: 'away/file' }))],
    [
      'ENOENT',
      offer('/hard.tar', await tarOf(away, { name: 'h', type: 'link', linkname: 'away/file' })),
    ],
    ['not a file', offer('/pipe.tar', await tarOf({ name: 'pipe', type: 'fifo' }))],
    [
      'invalid relative path',
      offer('/up.zip', Buffer.from(zip.replaceAll('xx/', '../'), 'latin1')),
    ],
    ['Unexpected end', offer('/short.tar', whole.subarray(0, 50_000))],
    ['cannot unpack', offer('/text.tgz', 'not an archive')],
    ['cannot unpack', offer('/text.zip', 'not an archive')],
  ];
  await Promise.all(
    cases.map(async ([cause, artifact], i) => {
      const job = { artifacts: [artifact], resources: { disk: '2MiB' }, command: 'true' };
      const { status, message } = await ended(`bad-${i}`, job);
      expect({ status, message }).toEqual({
        status: 'FAILED',
        message: expect.stringContaining(cause),
      });
      expect(message).not.toContain('hush');
    }),
  );
  expect(readdirSync(outside)).toEqual(['file']);
  expect(readFileSync(join(outside, 'file'), 'utf8')).toBe('safe\n');
  expect(await ended('good', { command: 'true' })).toMatchObject({ status: 'FINISHED' });
});

test('the cache drops what was used longest ago, and a stop ends a download', async () => {
  const { client, ended, tasks } = await startWorkbench({ agentArgs: ['--cache-size', '2MiB'] });
  const { offer, asked } = await startFileServer();
  const [a, b, c] = ['/a', '/b', '/c'].map((path) => offer(path, randomBytes(800_000)));
  for (const [i, artifact] of [a, b, a, c, a, b].entries()) {
    await ended(`use-${i}`, { artifacts: [artifact], command: 'true' });
  }
  expect(asked).toEqual(['/a', '/b', '/c', '/b']);

  let hungUp = false;
  const stalled = offer('/stalled', 'xy', (it) => it.on('close', () => (hungUp = true)).write('x'));
  const { job } = await client.putJob({
    role: 'tester',
    name: 'slow',
    artifacts: [stalled],
    command: 'true',
  });
  await eventually(() => expect(asked).toContain('/stalled'));
  await client.stop(job);
  await eventually(async () => expect(await tasks({ job })).toMatchObject([{ status: 'KILLED' }]));
  await eventually(() => expect(hungUp).toBe(true));
});

test('a busy server is tried again when it asks, and one that is down costs no attempt', async () => {
  const { ended, file, start, tasks } = await startWorkbench();
  const { offer } = await startFileServer();
  const askedAtMs = [];
  const busy = offer('/busy', 'x', (response) => {
    const status = [503, 429, 200][askedAtMs.push(performance.now()) - 1];
    response.writeHead(status, status === 429 ? { 'retry-after': '1' } : {}).end('x');
  });
  expect(await ended('busy', { artifacts: [busy], command: ':' })).toMatchObject({
    status: 'FINISHED',
  });
  expect(askedAtMs[2] - askedAtMs[1]).toBeGreaterThan(950);

  let status = 500;
  const artifacts = [offer('/down', 'x', (response) => response.writeHead(status).end('x'))];
  const down = { role: 'tester', name: 'down', kind: 'batch', artifacts, command: ':' };
  const run = start('run', file(down));
  await printed(run, /Could not start: cannot fetch .*HTTP 500/);
  status = 200;
  expect((await run.ended).code).toBe(0);
  const all = await tasks({ job: 'tester/devel/down' });
  expect([all[0].status, all.at(-1).failures]).toEqual(['LOST', 0]);
});
