import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { DatabaseSync } from '@photostructure/sqlite';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { eventually, killNow, startCluster } from '../support/cluster.ts';
import { CAN_RUN_IMAGES, NEEDS, startRegistry } from '../support/registry.ts';

beforeEach(({ skip }) => skip(!CAN_RUN_IMAGES && !process.env.CI, NEEDS));

/** A cluster whose hosts reach a registry through a front that can be made to refuse. */
async function startWithRegistry({ withAgent = true } = {}) {
  const registry = await startRegistry();
  const front = { refusal: (_path: string): number | undefined => undefined };
  const server = createServer(({ url, method, headers }, response) => {
    const status = front.refusal(url);
    if (status) return response.writeHead(status, { 'retry-after': '0' }).end();
    request(`http://${registry.address}${url}`, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    ).end();
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const address = `127.0.0.1:${server.address().port}`;
  const agentArgs = ['--insecure-registry', address];
  const cluster = await startCluster({ agentArgs: withAgent && agentArgs, database: 'sqlite' });

  const image = `${address}/busybox:latest`;
  const job = {
    role: 'tester',
    name: 'web',
    image,
    command: '[ $RELEASE != broken ] && echo $RELEASE && exec sleep 600',
    update: { watch: '0s' },
  };
  /** Moves `latest`, and gives the name that a job then has. */
  const push = async (release: string) => {
    const { pinned } = await registry.push('latest', `--config.env=RELEASE=${release}`);
    return pinned.replace(registry.address, address);
  };
  /** Waits until the job is at rest, with these releases running. */
  const runs = (...releases: string[]) =>
    eventually(async () => {
      expect((await cluster.client.status('tester/devel/web')).state).toBe('running');
      const running = await cluster.tasks({ job: 'tester/devel/web', status: ['RUNNING'] });
      const said = await Promise.all(running.map(({ id }) => text(cluster.client.logs(id))));
      expect(said).toEqual(releases.map((release) => `${release}\n`));
    });
  return { ...cluster, front, agentArgs, image, job, push, runs };
}

test('instances, restarts and rollbacks run the bytes of their version', async () => {
  const { client, boreal, file, front, job: plain, push, runs } = await startWithRegistry();
  const healthCheck = { command: '[ $RELEASE != broken ]', timeout: '20s' };
  const job = { ...plain, healthCheck };
  const good = await push('good');
  const { job: key } = await client.putJob(job);
  await runs('good');
  expect(await client.putJob(job)).toMatchObject({ result: 'unchanged', warnings: [] });

  const broken = await push('broken');
  await client.scale(key, 2);
  await runs('good', 'good');
  const { stdout } = await boreal('plan', file(job));
  expect(stdout).toContain(`~ image: ${good.slice(0, -52)}… → ${broken.slice(0, -52)}…`);
  const { update } = await client.putJob(job);
  await eventually(async () => expect((await client.update(update)).status).toBe('ROLLED_BACK'));
  await runs('good', 'good');

  front.refusal = () => 503;
  expect(await client.putJob({ ...job, instances: 2 })).toMatchObject({
    result: 'unchanged',
    warnings: [expect.stringMatching(/could not be looked up.*503/)],
  });
  await client.restart(key, '0');
  await runs('good', 'good');
});

test('a job that no host could pin keeps to the image of its first task', async () => {
  const cluster = await startWithRegistry({ withAgent: false });
  const { client, job, push, runs } = cluster;
  await push('first');
  const { job: key } = await client.putJob(job);
  await cluster.startAgent('h1', ...cluster.agentArgs);
  await runs('first');
  expect(await client.putJob(job)).toMatchObject({ result: 'unchanged' });

  await push('second');
  await client.restart(key);
  await runs('first');
  expect(await client.putJob(job)).toMatchObject({ result: 'changed' });
  await runs('second');
  await client.revert(key, 1);
  await runs('first');
});

test('a task from before there were pins gives its job the digest that it runs', async () => {
  const cluster = await startWithRegistry({ withAgent: false });
  const { client, job, push, runs } = cluster;
  await push('first');
  const { job: key } = await client.putJob(job);
  const agent = await cluster.startAgent('h1', ...cluster.agentArgs);
  await runs('first');
  await Promise.all([killNow(agent), killNow(cluster.server)]);
  const database = new DatabaseSync(join(cluster.dataDir, 'boreal.db'));
  database.exec(`UPDATE jobs SET data = json_remove(data, '$.digests')`);
  const stored = () => database.prepare('SELECT data FROM jobs').get().data;
  onTestFinished(() => database.close());
  expect(stored()).not.toContain('sha256:');

  await cluster.startServer();
  await cluster.startAgent('h1', ...cluster.agentArgs);
  await eventually(() => expect(stored()).toContain('sha256:'));
  expect(await cluster.tasks({ job: key })).toMatchObject([{ status: 'RUNNING' }]);
});

test('a busy registry is tried again, and one that is down costs no attempt', async () => {
  const { client, tasks, front, image, push } = await startWithRegistry();
  const batch = { role: 'tester', kind: 'batch', image, command: ':' };
  const ends = (job: string, wanted: object[]) =>
    eventually(async () => expect(await tasks({ job })).toMatchObject(wanted));
  await push('one');
  const refusals = { manifests: [429, 500], blobs: [502, 503] };
  front.refusal = (path) => refusals[path.split('/')[3]]?.shift();
  await ends((await client.putJob({ ...batch, name: 'busy' })).job, [{ status: 'FINISHED' }]);
  expect(refusals).toEqual({ manifests: [], blobs: [] });

  const pinned = await push('two');
  front.refusal = () => 503;
  const { job } = await client.putJob({ ...batch, name: 'down', image: pinned });
  await eventually(async () => expect((await tasks({ job }))[0].status).toBe('LOST'));
  front.refusal = () => undefined;
  await eventually(async () =>
    expect((await tasks({ job })).at(-1)).toMatchObject({ status: 'FINISHED', failures: 0 }),
  );
});
