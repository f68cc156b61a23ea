import { text } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { batch, service } from '../../../test/simulation/cluster.ts';
import { simulatePublishers } from '../../../test/simulation/publishers.ts';
import { MINUTE } from '../../model/clock.ts';
import { endpointList, endpointNews } from '../../protocol/discovery.ts';
import { restartJob, scaleJob, stopJob } from '../../scheduler/controllers/changes.ts';
import { Readers } from '../operations/readers.ts';
import { Directory, IDLE_MS } from './directory.ts';
import { CHANGES_KEPT, type Service } from './service.ts';

const WEB = 'www/devel/web';
const tiny = { cpu: 0.001, ram: '1MiB', disk: '1MiB' };
const instancesIn = (endpoints) => endpoints.map(({ instance }) => instance).sort((a, b) => a - b);
const ascending = (keys) => keys.sort((a, b) => a - b);

async function start(options = {}) {
  const parts = await simulatePublishers(options);
  const { cluster, discovery, answer } = parts;
  const read = async (json) => JSON.parse(await answer(text(await answer(json))));
  const list = async (job = WEB) => endpointList.parse(await read(discovery.list(job)));
  async function watch() {
    const news = await answer(discovery.watch(WEB, 'admin', new AbortController().signal));
    const iterator = news[Symbol.asyncIterator]();
    return async () => endpointNews.parse(await read(iterator.next().then(({ value }) => value)));
  }
  const readers = new Readers(cluster.state.clock, { maxReaders: 1, heartbeatMs: MINUTE });
  return { ...parts, read, list, watch, directory: new Directory(cluster.state, readers) };
}

test('a listed task shows a new announce, and its watchers read the list again', async () => {
  const { cluster, directory, answer } = await start();
  const web = service('web', { ports: ['http'] });
  cluster.deploy(web);
  cluster.settle();
  const listed = await answer(directory.lookUp(WEB));
  cluster.deploy({ ...web, announce: { aliases: { admin: 'http' } } });
  cluster.settle();

  expect(listed.tasks).toEqual(cluster.tasks('web'));
  expect(listed.generation).toBe(1);
});

test('pitfall 15: a task that is starting, unready, crashed or cut off is left out', async () => {
  const { cluster, list } = await start();
  cluster.deploy(service('web', { instances: 3, ports: ['http'] }));
  cluster.settle();
  const { id, ports } = cluster.task('web', 2);
  expect(instancesIn((await list()).endpoints)).toEqual([0, 1, 2]);

  cluster.crashInstance('web', 0);
  const condition = { ready: false };
  cluster.write(({ tables }) => tables.tasks.put({ ...cluster.task('web', 1), condition }));
  cluster.deploy(service('slow', { env: { START_MS: '600000' } }));
  cluster.settle();
  expect(cluster.task('slow').status).toBe('STARTING');
  expect((await list('www/devel/slow')).endpoints).toEqual([]);
  expect(await list()).toEqual({
    job: WEB,
    dnsName: 'web.devel.www.boreal',
    endpoints: [
      { task: id, instance: 2, host: 'host-0', address: 'host-0', ports: { http: ports[0] } },
    ],
  });

  cluster.cutOff('host-0');
  cluster.advance(2 * MINUTE);
  expect((await list()).endpoints).toEqual([]);
});

test('pitfall 15: a task has left before its kill is sent, but not before its commit', async () => {
  const { cluster, directory, answer } = await start();
  cluster.deploy(service('web'));
  cluster.settle();
  const web = await answer(directory.lookUp(WEB));
  const listedAtKill = [];
  cluster.onCommand = (_, { type }) => type === 'kill' && listedAtKill.push(web.tasks.length);

  cluster.change('web', stopJob);
  cluster.until(() => cluster.task('web').status === 'KILLING');
  expect(web.tasks).toHaveLength(1);
  cluster.advance(MINUTE);
  expect(listedAtKill).toEqual([0]);
});

test.each([1, 2, 3, 4, 5, 6])(
  'a job first looked up amid changes then equals the disk (%i)',
  async (seed) => {
    const { cluster, directory } = await start({ seed, faults: { commitMs: 20 } });
    cluster.deploy(service('web', { instances: 12, resources: tiny }));
    const onDisk = () =>
      [...cluster.disk.tables.tasks].flatMap(([key, row]) =>
        JSON.parse(row).status === 'RUNNING' ? [key] : [],
      );
    const looked: { web?: Service } = {};
    const seen = new Set();
    for (let step = 0; step < 1500; step++) {
      if (step === seed * 23) void directory.lookUp(WEB).then((web) => (looked.web = web));
      if (step % 20 === 0) cluster.change('web', scaleJob, cluster.dice.between(1, 12));
      cluster.time.step(cluster.nowMs + MINUTE);
      await setImmediate();
      if (!looked.web) continue;
      const keys = ascending(looked.web.tasks.map(({ key }) => key));
      expect(keys).toEqual(ascending(onDisk()));
      seen.add(keys.join());
    }
    expect(seen.size).toBeGreaterThan(5);
  },
);

test('in a surge both tasks of an instance are listed, and it never has none', async () => {
  const { cluster, directory, answer } = await start();
  cluster.deploy(service('web', { ports: ['http'] }));
  cluster.settle();
  const web = await answer(directory.lookUp(WEB));
  const seen = new Set();
  cluster.time.afterStep = () =>
    seen.add(
      web
        .tasksOf(0)
        .map(({ key }) => key)
        .join(),
    );
  cluster.deploy(service('web', { ports: ['http'], command: 'serve 2', update: { surge: true } }));
  cluster.advance(MINUTE);
  expect([...seen]).toEqual(['1', '1,2', '2']);
});

test('a system job is listed on every host', async () => {
  const { cluster, list } = await start({ hosts: 2 });
  cluster.deploy(service('web', { kind: 'system' }));
  cluster.settle();
  expect((await list()).endpoints).toHaveLength(2);
});

test('only jobs that were looked up lately are followed', async () => {
  const { cluster, counts, list } = await start();
  for (const name of ['web', 'other']) cluster.deploy(service(name));
  cluster.settle();
  expect(counts.followedJobs()).toBe(0);
  await list();
  expect(counts.followedJobs()).toBe(1);
  cluster.advance(2 * IDLE_MS);
  expect(counts.followedJobs()).toBe(0);

  cluster.change('web', scaleJob, 2);
  cluster.settle();
  expect(instancesIn((await list()).endpoints)).toEqual([0, 1]);
});

test('a watcher gets changes, or the whole list if it is far behind or a host has moved', async () => {
  const { cluster, watch } = await start();
  cluster.deploy(service('web', { resources: tiny }));
  cluster.settle();
  const next = await watch();
  expect(await next()).toMatchObject({ type: 'all', endpoints: [{ instance: 0 }] });

  const old = cluster.task('web').id;
  cluster.change('web', restartJob);
  cluster.advance(MINUTE);
  const added = [{ task: cluster.task('web').id }];
  expect(await next()).toMatchObject({ type: 'changes', added, removed: [old] });

  cluster.write(({ tables }) => tables.hosts.put({ ...tables.hosts.get(1), address: '127.0.0.9' }));
  cluster.settle();
  expect(await next()).toMatchObject({ type: 'all', endpoints: [{ address: '127.0.0.9' }] });

  cluster.change('web', scaleJob, CHANGES_KEPT + 2);
  cluster.settle();
  expect((await next()).endpoints).toHaveLength(CHANGES_KEPT + 2);
});

test('Prometheus gets the tasks that have the port, of services alone', async () => {
  const { cluster, discovery, read, list } = await start({ hosts: [{ address: '::1' }] });
  cluster.deploy(service('web', { ports: ['http', 'metrics'] }));
  cluster.deploy(service('api', { role: 'data', ports: ['metrics'] }));
  cluster.deploy(service('mute', { ports: ['http'] }));
  cluster.deploy(batch('sum', { ports: ['metrics'] }));
  cluster.settle();
  const targets = (query) => read(discovery.targets({ port: 'metrics', ...query }));

  expect((await targets({})).map(({ labels }) => labels.__meta_boreal_name)).toEqual([
    'web',
    'api',
  ]);
  expect(await targets({ role: 'www' })).toMatchObject([
    { targets: [`[::1]:${cluster.task('web').ports[1]}`], labels: { __meta_boreal_job: WEB } },
  ]);
  expect(await targets({ job: 'www/devel/mute' })).toEqual([]);
  await expect(list('www/devel/sum')).rejects.toThrow('only services and system jobs');
  await expect(list('www/devel/none')).rejects.toThrow('There is no job');
});
