import { expect, test } from 'vitest';
import { MAX_CELLS } from '../../src/protocol/summaries.ts';
import { eventually, startCluster } from '../support/cluster.ts';

const resources = { cpu: 4, ram: '8GiB', disk: '100GiB' };
const job = (name, fields = {}) => ({ role: 'www', name, command: 'serve', ...fields });
const JOBS = '/v1/jobs/www/devel';

/** Hosts h1, h2 and so on. The odd ones are in rack a, the even ones in b. */
async function start(hosts) {
  const config = { unlimitedQuota: true };
  const serverArgs = ['--preemption-delay', '0s'];
  const cluster = await startCluster({ agentArgs: false, config, serverArgs });
  const inRack = (i) => ({ name: `h${i + 1}`, resources, attributes: { rack: 'ab'[i % 2] } });
  await cluster.simulate(Array.from({ length: hosts }, (_, i) => inRack(i)));
  const headers = { authorization: `Bearer ${cluster.token}` };
  const get = async (path) => (await fetch(cluster.url + path, { headers })).json();
  const settles = (path, wanted) =>
    eventually(async () => expect(await get(path)).toMatchObject(wanted));
  return { ...cluster, get, settles };
}

test('the overview, the map and the funnel add up', async () => {
  const { client, get, settles } = await start(4);
  const on = (host) => ({ constraints: { host } });
  await client.apply([
    job('prod', { tier: 'preferred', resources: { cpu: 3, ram: '1GiB' }, ...on('h1') }),
    job('spare', { instances: 2, resources: { cpu: 0.5, ram: '2GiB' }, ...on('h2') }),
  ]);
  await client.drainHost('h3');
  await settles('/v1/overview', {
    hosts: { up: 3, drained: 1, down: 0 },
    tasks: { running: 3, waiting: 0 },
    capacity: { cpu: 16, ram: 32_768 },
    tiers: [
      { tier: 'preferred', tasks: 1, used: { cpu: 3, ram: 1024 } },
      { tier: 'preemptible', tasks: 2, used: { cpu: 1, ram: 4096 } },
      { tier: 'revocable', tasks: 0, revocable: true },
    ],
  });
  expect((await get('/v1/racks')).racks).toMatchObject([
    { rack: 'a', use: 38, cells: [{ use: 75 }, { host: 'h3', condition: 'drained', use: 0 }] },
    { rack: 'b', use: 25, cells: [{ host: 'h2', use: 50 }, { use: 0 }] },
  ]);
  expect((await get('/v1/racks?resource=cpu')).racks[1].cells[0].use).toBe(25);

  await client.apply([job('big', { resources: { cpu: 2 }, constraints: { rack: 'a' } })]);
  await settles('/v1/pending', {
    total: 1,
    jobs: [{ job: 'www/devel/big', tasks: 1, reason: 'Insufficient: CPU' }],
  });
  expect((await get(`${JOBS}/big/why`)).groups[0].funnel).toEqual([
    { reason: 'Host drained for maintenance', left: 3 },
    { reason: 'Constraint not satisfied: rack', left: 1 },
    { reason: 'Insufficient: CPU', left: 0 },
  ]);
});

test('a victim leads to its preemptor and to its replacement', async () => {
  const { client, tasks, settles } = await start(1);
  await client.apply([job('low', { resources: { cpu: 4 }, sla: { percentage: 50 } })]);
  await settles(`${JOBS}/low/status`, { state: 'running' });
  await settles(`${JOBS}/low/sla`, { standing: { up: 1, required: 0 } });
  await client.apply([job('high', { tier: 'preferred' })]);
  await settles(`${JOBS}/high/status`, { state: 'running' });
  await settles(`${JOBS}/high/sla`, { standing: null });
  const [victim, preemptor, replacement] = await tasks();
  await settles(`/v1/tasks/${victim.id}/details`, {
    processes: [{ name: 'main', command: 'serve' }],
    preemptedBy: { id: preemptor.id, job: 'www/devel/high', instance: 0 },
    replacedBy: { id: replacement.id },
  });
});

test('searches filter, count, and page in natural order', async () => {
  const { client, get, settles } = await start(12);
  async function pages(path, list, name) {
    const found = [];
    for (let cursor = ''; cursor !== null; ) {
      const page = await get(`${path}&cursor=${encodeURIComponent(cursor)}`);
      found.push(page[list].map((item) => item[name]));
      cursor = page.next;
    }
    return found;
  }
  expect(await pages('/v1/search/hosts?q=RACK%3Db&limit=3', 'hosts', 'name')).toEqual([
    ['h2', 'h4', 'h6'],
    ['h8', 'h10', 'h12'],
  ]);
  expect(await get('/v1/search/hosts?rack=a&condition=up&limit=1')).toMatchObject({ total: 6 });
  expect((await get('/v1/search/hosts?condition=dwon')).detail).toContain('did you mean down');

  const names = ['web-10', 'web-9', 'api'];
  const update = { watch: '1h' };
  await client.apply(names.map((name) => job(name, { update })));
  await settles('/v1/search/jobs?state=running', { total: 3 });
  expect(await pages('/v1/search/jobs?q=web+www&limit=1', 'jobs', 'job')).toEqual([
    ['www/devel/web-9'],
    ['www/devel/web-10'],
  ]);
  for (const filter of ['role=ww', 'environment=prod', 'kind=batch', 'state=failed']) {
    expect(await get(`/v1/search/jobs?${filter}`)).toEqual({ jobs: [], total: 0, next: null });
  }

  await client.apply(names.map((name) => job(name, { update, command: 'serve again' })));
  expect(await pages('/v1/search/updates?active=true&limit=2', 'updates', 'id')).toEqual([
    [3, 2],
    [1],
  ]);
  expect(await get('/v1/search/updates?job=www/devel/api')).toMatchObject({ total: 1 });
});

test('a large grid or map merges cells, and shows the worst of each', async () => {
  const { client, get, settles } = await start(MAX_CELLS + 2);
  const instances = 3 * MAX_CELLS;
  await client.apply([job('many', { instances })]);
  await settles(`${JOBS}/many/status`, { counts: { running: instances } });
  await client.drainHost('h3');
  await settles('/v1/hosts/h3', { mode: 'DRAINED' });
  const map = await get('/v1/racks');
  expect(map.hostsPerCell).toBe(2);
  expect(map.racks[0].cells[0]).toMatchObject({ host: 'h3', hosts: 2, condition: 'drained' });

  await client.stop('www/devel/many', '4');
  await client.apply([job('many', { instances, resources: { cpu: 64 } })], { only: '4' });
  await settles(`${JOBS}/many/status`, { counts: { running: instances - 1, pending: 1 } });
  const { instancesPerCell, cells } = await get(`${JOBS}/many/grid`);
  expect([instancesPerCell, cells.length]).toEqual([3, MAX_CELLS]);
  expect(cells[1]).toEqual({ first: 3, last: 5, instance: 4, state: 'pending', outdated: true });
});
