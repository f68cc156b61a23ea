/** Discovery on a real cluster, as dig, Node's resolver and Prometheus see it. */
import { execFile, spawnSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { Resolver } from 'node:dns/promises';
import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import dns from 'dns-packet';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, killNow, printed, startCluster, workspace } from '../support/cluster.ts';
import { gather } from '../support/streams.ts';

const WEB = 'www/prod/web';
const web = (fields = {}) => ({
  role: 'www',
  environment: 'prod',
  name: 'web',
  ports: ['http'],
  command: 'exec sleep 600',
  ...fields,
});
const lacks = (program) =>
  spawnSync(program, ['-h']).error !== undefined && process.env.CI !== 'true';
const ascending = (numbers) => numbers.sort((a, b) => a - b);

async function dnsOf(server) {
  const [, address, host, port] = await printed(server, /"dns":"((.*?):(\d+))"/);
  const resolver = new Resolver();
  resolver.setServers([address]);
  const dig = async (...args) =>
    (await promisify(execFile)('dig', ['-r', `@${host}`, '-p', port, ...args])).stdout;
  return { host, port: Number(port), resolver, dig };
}

/** Many tasks, on pretend hosts. */
async function startLarge(instances, config = {}) {
  const cluster = await startCluster({
    agentArgs: false,
    config: { dns: { listen: '127.0.0.1:0', ...config } },
  });
  await cluster.simulate([{ name: 'big', resources: { cpu: 100, ram: '1TiB', disk: '1TiB' } }]);
  await cluster.client.putJob(web({ instances }));
  const endpoints = await eventually(async () => {
    const list = await cluster.client.endpoints(WEB);
    expect(list.endpoints).toHaveLength(instances);
    return list.endpoints;
  });
  const ports = ascending(endpoints.map((each) => each.ports.http));
  return { ...cluster, ...(await dnsOf(cluster.server)), ports };
}

test('a task is in every form of discovery just while it is ready, also after a crash', async () => {
  const cluster = await startCluster({ serverArgs: ['--dns-listen', '127.0.0.1:0'] });
  const { client, dir, url, token, boreal } = cluster;
  const flag = join(dir, 'ready');
  const readinessCheck = { command: `test -e ${flag}`, interval: '50ms', failures: 1 };
  await client.putJob(web({ readinessCheck }));
  const lists = gather((signal) => client.watchEndpoints(WEB, { signal }));
  let { resolver } = await dnsOf(cluster.server);

  /** Once the task's row says so, no form may lag. Only the watch takes time to arrive. */
  async function expectListed(ready) {
    const task = await eventually(async () => {
      const [first] = await cluster.tasks({ job: WEB });
      expect(first).toMatchObject({ status: 'RUNNING', ready });
      return first;
    });
    const ports = ready ? [task.ports.http] : [];
    const headers = { authorization: `Bearer ${token}` };
    const targets = await (
      await fetch(`${url}/v1/discovery/prometheus?port=http`, { headers })
    ).json();
    const records = await resolver.resolveSrv('web.prod.www.boreal').catch(({ code }) => code);
    const list = await client.endpoints(WEB);
    expect(list.endpoints.map((each) => each.ports.http)).toEqual(ports);
    expect(targets.flatMap((group) => group.targets)).toEqual(ports.map((p) => `127.0.0.1:${p}`));
    expect(records).toMatchObject(ready ? [{ port: ports[0] }] : 'ENODATA');
    await eventually(() => expect(lists.at(-1)).toEqual(list));
  }

  await expectListed(false);
  expect((await boreal('endpoints', 'web')).stdout).toContain('no healthy task');
  writeFileSync(flag, '');
  await expectListed(true);
  expect((await boreal('endpoints', 'web')).stdout).toMatch(
    /1 healthy task, in DNS as web.prod.www.boreal\n.*\n +0 +h1 +http=127.0.0.1:\d+\n$/,
  );

  await killNow(cluster.server);
  ({ resolver } = await dnsOf(await cluster.startServer()));
  await expectListed(true);
  const watching = cluster.start('endpoints', 'web', '--watch', '--json');
  await printed(watching, /"instance":0/);
  rmSync(flag);
  await expectListed(false);
  await printed(watching, /\n.*"endpoints":\[\]/);
});

test('dig resolves a service, and turns to TCP for a large one', async ({ skip }) => {
  skip(lacks('dig'), "needs dig, from Debian's package bind9-dnsutils");
  const { dig, ports } = await startLarge(60, { domain: 'boreal.internal' });
  const name = 'web.prod.www.boreal.internal';

  const addresses = await dig(name, 'A');
  expect(addresses).toMatch(/status: NOERROR.*\n.*flags: qr aa rd;/);
  expect(addresses).toMatch(/^web.prod.www.boreal.internal.\s+1\s+IN\s+A\s+127.0.0.1$/m);

  const services = await dig(`_http._tcp.${name}`, 'SRV');
  expect(services).toContain('Truncated, retrying in TCP mode');
  expect(ascending(services.match(/(?<=SRV\s+0 1 )\d+/g).map(Number))).toEqual(ports);
  expect(services).toMatch(/^host-1.boreal.internal.\s+1\s+IN\s+A\s+127.0.0.1$/m);

  expect(await dig(`7.${name}`, 'SRV', '+short', '+noedns')).toMatch(
    /^0 1 \d+ host-1.boreal.internal.\n$/,
  );
  expect(await dig(`no${name}`)).toContain('status: NXDOMAIN');
  expect(await dig('example.com')).toContain('status: REFUSED');
  expect(await dig(name, '+edns=1', '+noednsnegotiation')).toContain('status: BADVERS');
});

test('over TCP, questions may come in pieces and in a row, and nonsense ends the talk', async () => {
  const { host, port, resolver } = await startLarge(1);
  const questions = [{ name: 'web.prod.www.boreal', type: 'A' }];
  const both = Buffer.concat(
    [1, 2].map((id) => dns.streamEncode({ type: 'query', id, questions })),
  );
  const socket = connect({ host, port, noDelay: true });
  for (const byte of both) await promisify(socket.write.bind(socket))(Uint8Array.of(byte));
  const replies = await buffer(socket.end());
  const each = [replies.subarray(0, replies.length / 2), replies.subarray(replies.length / 2)];
  expect(each.map((reply) => dns.streamDecode(reply))).toMatchObject(
    [1, 2].map((id) => ({ id, answers: [{ data: '127.0.0.1' }] })),
  );

  const rude = connect({ host, port }).on('error', () => {});
  rude.write('\0\x01x');
  await new Promise((resolve) => rude.resume().once('close', resolve));
  expect(await resolver.resolve4('web.prod.www.boreal')).toEqual(['127.0.0.1']);
});

test('Prometheus finds and scrapes the example job, and lets a stopped instance go', async ({
  skip,
}) => {
  skip(lacks('prometheus'), "needs Debian's package prometheus");
  const agentArgs = ['--single-user', '--task-path', process.env.PATH];
  const { boreal, url, dataDir, dir, file, spawnProgram } = await startCluster({ agentArgs });
  expect(await boreal('run', 'examples/prometheus/counter.yaml')).toMatchObject({ code: 0 });
  const config = readFileSync('examples/prometheus/prometheus.yml', 'utf8')
    .replace('http://127.0.0.1:8081', url)
    .replace('/var/lib/boreal', dataDir)
    .replaceAll('5s', '1s');
  const prometheus = spawnProgram('prometheus', [
    `--config.file=${file(config)}`,
    `--storage.tsdb.path=${join(dir, 'tsdb')}`,
    '--web.listen-address=127.0.0.1:0',
  ]);
  const [, address] = await printed(prometheus, /"Listening on".* address=(\S+)/);
  const scraped = async () => {
    const response = await fetch(`http://${address}/api/v1/query?query=demo_scrapes_total>0`);
    const { result } = (await response.json()).data;
    return result.map(({ metric }) => `${metric.job}/${metric.instance}`).sort();
  };

  await eventually(async () =>
    expect(await scraped()).toEqual(['demo/devel/counter/0', 'demo/devel/counter/1']),
  );
  expect(await boreal('stop', 'counter/1')).toMatchObject({ code: 0 });
  await eventually(async () => {
    const { data } = await (await fetch(`http://${address}/api/v1/targets`)).json();
    expect(data.activeTargets).toMatchObject([{ labels: { instance: '0' }, health: 'up' }]);
  });
});

test('a server has no DNS unless asked, and names a port that is taken', async () => {
  const { client, server } = await startCluster({ agentArgs: false });
  await client.putJob(web());
  expect(await client.endpoints(WEB)).toEqual({ job: WEB, dnsName: null, endpoints: [] });
  expect(server.stdout).not.toContain('dns');

  const taken = createSocket('udp4');
  await once(taken.bind(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void taken.close());
  const { boreal, dir } = workspace();
  const flags = ['--listen', '127.0.0.1:0', '--dns-listen', `127.0.0.1:${taken.address().port}`];
  expect(await boreal('server', '--data-dir', dir, ...flags)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('choose another --dns-listen'),
  });
});

test('dev serves DNS on a free port', async () => {
  const { start, dir, agentDirs } = workspace();
  agentDirs.add(join(dir, 'agent'));
  const dev = start('dev', '--data-dir', dir, '--listen', '127.0.0.1:0', '--json');
  const { resolver } = await dnsOf(dev);
  expect(await resolver.resolve4('host-1.boreal')).toEqual(['127.0.0.1']);
  dev.child.kill('SIGTERM');
  expect((await dev.ended).code).toBe(0);
});
