import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { directoryWith } from '../../test/support/files.ts';
import { BorealClient } from './client.ts';
import { devRecordPath, writeDevRecord } from './dev-record.ts';
import { endpointOf } from './endpoint.ts';

beforeEach(() => {
  vi.stubEnv('BOREAL_DEV_FILE', join(directoryWith(), 'dev.json'));
  for (const name of ['ADDR', 'TOKEN', 'ALLOW_PLAIN_HTTP']) vi.stubEnv(`BOREAL_${name}`, undefined);
  return () => vi.unstubAllEnvs();
});

// These work out an address and connect to nothing.
describe('the endpoint', () => {
  const url = 'http://127.0.0.1:4000';

  test("is this user's dev cluster when nothing is set, from a private file", () => {
    writeDevRecord(url, 'dev');
    expect(endpointOf({})).toMatchObject({ url, token: 'dev' });
    expect(endpointOf({ address: '127.0.0.1:4000/' })).toMatchObject({ url, token: 'dev' });
    expect(statSync(devRecordPath()).mode & 0o777).toBe(0o600);
  });

  test("never pairs the dev token with another address, nor another token with dev's", () => {
    writeDevRecord(url, 'dev');
    expect(endpointOf({ address: 'http://127.0.0.1:4001' }).token).toBeUndefined();
    vi.stubEnv('BOREAL_TOKEN', 'prod\n');
    expect(endpointOf({})).toMatchObject({ url: 'http://127.0.0.1:8081', token: 'prod' });
  });

  test('ignores a record whose writer has gone', () => {
    const { pid } = spawnSync('true');
    writeFileSync(devRecordPath(), JSON.stringify({ version: 1, url, token: 'dev', pid }));
    expect(endpointOf({}).token).toBeUndefined();
  });

  test.each(['http://boreal.invalid', 'boreal.invalid:8081', 'http://127.0.0.1.invalid'])(
    '%s needs the opt-out',
    (address) => {
      expect(() => endpointOf({ address })).toThrow('BOREAL_ALLOW_PLAIN_HTTP=1');
      vi.stubEnv('BOREAL_ALLOW_PLAIN_HTTP', '1');
      expect(endpointOf({ address }).url).toMatch(/^http:.*invalid/);
    },
  );

  test.each(['https://boreal.invalid/prefix', 'http://[::1]:1', 'http://localhost:1'])(
    '%s does not',
    (address) => {
      expect(endpointOf({ address }).url).toBe(address);
    },
  );

  test('refuses what is no address or no token', () => {
    expect(() => endpointOf({ address: 'ftp://x' })).toThrow('address is not valid');
    expect(() => endpointOf({ token: 'a\r\nb: c' })).toThrow('no token has');
  });
});

// The real server is met in test/cli/cli.test.ts. This one gives the answers that it would not.
describe('against a stand-in', () => {
  async function serving(answer) {
    const asked = [];
    const server = createServer((request, response) => {
      asked.push(request.url);
      answer(response, request);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const address = `127.0.0.1:${server.address().port}`;
    return { client: new BorealClient({ address, token: 't' }), asked };
  }

  test('a page is fetched only when it is needed', async () => {
    const { client, asked } = await serving((response) =>
      response.end(JSON.stringify({ tasks: [1, 2], next: '7' })),
    );
    let seen = 0;
    for await (const _ of client.tasks({ status: ['LOST', 'FAILED'], pageSize: 2 })) {
      if (++seen === 4) break;
    }
    expect(asked).toEqual([
      '/v1/tasks?status=LOST%2CFAILED&limit=2',
      '/v1/tasks?status=LOST%2CFAILED&limit=2&cursor=7',
    ]);
  });

  test('a name cannot lead to another route', async () => {
    const { client, asked } = await serving((response) => response.end('{}'));
    await client.host('a/../b?c');
    await expect(client.deleteJob('../hosts/h1')).rejects.toThrow('is not a name');
    expect(asked).toEqual(['/v1/hosts/a%2F..%2Fb%3Fc']);
  });

  test.each([
    ['a redirect', (response) => response.writeHead(307, { location: '/there' }).end()],
    ['a web page', (response) => response.end('<html>')],
    ["a proxy's error", (response) => response.writeHead(502).end('{}')],
  ])("%s is said not to be Boreal's", async (_, answer) => {
    const { client, asked } = await serving(answer);
    await expect(client.cluster()).rejects.toThrow("that is not Boreal's; check BOREAL_ADDR.");
    expect(asked).toEqual(['/v1/cluster']);
  });

  test('a request that is answered 429 is sent again, whatever it is for', async () => {
    const busy = { type: 'urn:boreal:problem:too-many', title: '', status: 429, detail: 'Busy.' };
    const { client, asked } = await serving((response, { url }) => {
      const isFirst = asked.filter((each) => each === url).length === 1;
      if (isFirst) response.writeHead(429).end(JSON.stringify(busy));
      else response.writeHead(200, { etag: '"3"' }).end('{"type":"exit","code":0}\n');
    });
    const first = async (stream) => (await stream[Symbol.asyncIterator]().next()).value;
    const [job, log, exit] = await Promise.all([
      client.getJob('a/b/c'),
      first(client.logs('t')),
      first(client.exec('t', ['true'])),
    ]);
    expect([job.version, String(log), exit.code]).toEqual([3, expect.stringContaining('exit'), 0]);
  });

  test('a write whose answer is lost is sent again under its key, a few times', async () => {
    const keys = [];
    const failures = [
      (response) => response.destroy(),
      (response) => response.write('{', () => response.destroy()),
      (response) => response.writeHead(502).end('Bad Gateway'),
    ];
    const { client } = await serving((response, { headers }) => {
      keys.push(headers['idempotency-key']);
      if (keys.length === 4) response.end('{"id":7}');
      else (failures[keys.length - 1] ?? failures[0])(response);
    });
    expect(await client.startRun('a/b/c')).toEqual({ id: 7 });
    await expect(client.startRun('a/b/c')).rejects.toThrow('may or may not have been carried out');
    expect(keys).toEqual([...Array(4).fill(keys[0]), ...Array(5).fill(keys[4])]);
    expect(keys[4]).not.toBe(keys[0]);
  });

  test('a log that breaks off is an error, not an end', async () => {
    const { client } = await serving((response) => response.write('a', () => response.destroy()));
    const read = async () => {
      for await (const chunk of client.logs('t')) expect(String(chunk)).toBe('a');
    };
    await expect(read()).rejects.toMatchObject({ code: 'unavailable' });
  });
});
