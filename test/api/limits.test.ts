/** A real server under small limits. */
import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { MAX_BODY_BYTES } from '../../src/protocol/rest.ts';
import { callersOf } from '../support/access.ts';
import { eventually, printed, startCluster } from '../support/cluster.ts';

async function startLimited(limits) {
  const cluster = await startCluster({ agentArgs: false, config: { limits } });
  /** A connection on which `text` has been sent, and what has come back. */
  async function open(text = '') {
    const socket = connect(Number(new URL(cluster.url).port), '127.0.0.1');
    onTestFinished(() => void socket.destroy());
    const line = { socket, heard: '' };
    socket.on('data', (data) => (line.heard += data)).on('error', () => {});
    await once(socket, 'connect');
    socket.write(text);
    return line;
  }
  return { ...cluster, ...callersOf(cluster), open };
}

const head = (line, token, more = '') =>
  `${line} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer ${token}\r\n${more}\r\n`;

async function expectTooMany(response, words) {
  expect([response.status, response.headers.get('retry-after')]).toEqual([429, '1']);
  expect(await response.json()).toMatchObject({
    type: 'urn:boreal:problem:too-many',
    detail: expect.stringContaining(words),
  });
}

test('a token over its rate is told to wait, others are not, and the client waits by itself', async () => {
  const { call, holder, token } = await startLimited({ requestsPerSecond: 1 });
  const [busy, calm] = [await holder('busy', 'read'), await holder('calm', 'read')];
  const burst = (bearer) =>
    Promise.all(Array.from({ length: 50 }, () => call(bearer, 'GET /v1/whoami')));
  const answers = await burst(busy.token);
  expect(answers.filter(({ ok }) => ok).length).toBeGreaterThanOrEqual(10);
  await expectTooMany(
    answers.find(({ ok }) => !ok),
    'busy is over 1 requests a second',
  );
  expect(await busy.client.whoami()).toMatchObject({ name: 'busy' });
  expect((await call(calm.token, 'GET /v1/whoami')).status).toBe(200);
  expect((await burst(token)).every(({ ok }) => ok)).toBe(true);
});

test('open requests are counted until their connection ends, pipelined ones too', async () => {
  const { call, holder, open } = await startLimited({ openRequests: 3 });
  const { token } = await holder('watcher', 'read');
  const stream = head('GET /v1/events', token);
  for (let round = 0; round < 2; round++) {
    const { socket } = await open(stream.repeat(3));
    await once(socket, 'data');
    await expectTooMany(await call(token, 'GET /v1/whoami'), 'has 3 requests and streams open');
    socket.destroy();
    await eventually(async () => expect((await call(token, 'GET /v1/whoami')).status).toBe(200));
  }
  const streams = await Promise.all([1, 2, 3].map(() => call(token, 'GET /v1/events')));
  expect(streams.map(({ status }) => status)).toEqual([200, 200, 200]);
});

test('bodies are bounded singly and together, and a stranger’s is never read', async () => {
  const { call, open, token } = await startLimited({});
  const announcing = (bearer, bytes) =>
    open(
      head(
        'POST /v1/jobs',
        bearer,
        `content-type: application/json\r\ncontent-length: ${bytes}\r\n`,
      ),
    );
  const [huge, strange] = [
    await announcing(token, MAX_BODY_BYTES + 1),
    await announcing('wrong', 100),
  ];
  await eventually(() =>
    expect([huge.heard, strange.heard].join()).toMatch(/ 413 [^]*4MiB[^]* 401 /),
  );

  const slow = await Promise.all(
    Array.from({ length: 16 }, () => announcing(token, MAX_BODY_BYTES)),
  );
  await eventually(async () =>
    expectTooMany(await call(token, 'POST /v1/jobs', { jobs: [] }), 'is sending 64MiB already'),
  );
  slow[0].socket.destroy();
  await eventually(async () =>
    expect((await call(token, 'POST /v1/jobs', { jobs: [] })).status).toBe(200),
  );
});

test('a connection beyond the limit is told so, and those within it go on', async () => {
  const { open, token, start, url, dir, dataDir } = await startLimited({ connections: 2 });
  const whoami = head('GET /v1/whoami', token);
  const within = [await open(whoami), await open(whoami)];
  await eventually(() => expect(within.map(({ heard }) => heard).join()).toMatch(/ 200 [^]* 200 /));
  const beyond = await open(whoami);
  await once(beyond.socket, 'close');
  expect(beyond.heard).toMatch(/ 429 [^]*raise limits.connections/);

  const agent = start(
    'agent',
    '--server',
    url,
    '--token-file',
    `${dataDir}/agent.token`,
    '--data-dir',
    `${dir}/h1`,
    '--no-cgroups',
  );
  await printed(agent, /HTTP 429/);
  within[0].socket.write(whoami);
  await eventually(() => expect(within[0].heard).toMatch(/ 200 [^]* 200 /));
  within[1].socket.destroy();
  await printed(agent, /Connected/);
});

test('neither an address with no token nor a role can take all the connections', async () => {
  const { open, holder, token } = await startLimited({ connections: 64 });
  const [busy, calm] = [
    await holder('busy', 'deploy', { roles: ['www'] }),
    await holder('calm', 'read'),
  ];
  async function answerTo(bearer) {
    const line = await open(head('GET /v1/whoami', bearer));
    await Promise.race(
      ['data', 'close'].map((event) => new Promise((go) => line.socket.once(event, go))),
    );
    return line;
  }
  const kept = [];
  for (let i = 0; i < 32; i++) kept.push(await answerTo(busy.token));
  expect(kept.at(-1).heard).toMatch(/ 200 /);
  expect((await answerTo(busy.token)).heard).toMatch(/ 429 [^]*the role www has its share/);
  for (const other of [calm.token, token]) expect((await answerTo(other)).heard).toMatch(/ 200 /);

  const silent = await Promise.all(Array.from({ length: 20 }, () => open()));
  await eventually(() => expect(silent.filter(({ socket }) => !socket.closed)).toHaveLength(16));
});
