/** A real server with a small heap, asked for more than it can hold. */
import { expect, test } from 'vitest';
import { openSqlite } from '../../src/server/storage/sqlite.ts';
import { callersOf } from '../support/access.ts';
import { auroraClient, auroraJob } from '../support/aurora.ts';
import { eventually, killNow, type RealCluster, startCluster } from '../support/cluster.ts';
import { builtWorker } from '../support/databases.ts';

const job = (name: string, instances: number, role = 'www') => ({
  role,
  name,
  instances,
  command: 'serve',
});

function startSmallServer(cluster: RealCluster) {
  cluster.env.NODE_OPTIONS = '--max-old-space-size=96';
  return cluster.startServer();
}

test('what would not fit in the heap is refused, in either API, and other roles go on', async () => {
  const cluster = await startCluster({ agentArgs: false });
  await killNow(cluster.server);
  await startSmallServer(cluster);
  const { call, holder } = callersOf(cluster);
  const { token } = await holder('ci', 'deploy', { roles: ['www'] });
  for (const route of ['POST /v1/jobs', 'POST /v1/plan']) {
    const answer = await call(token, route, { jobs: [job('huge', 1_000_000)] });
    expect(await answer.json()).toMatchObject({
      status: 409,
      detail: expect.stringContaining('The server has no memory for www/devel/huge'),
    });
  }
  const description = auroraJob('huge', { instanceCount: 1_000_000 });
  expect(await auroraClient(cluster).call('createJob', { description })).toMatchObject({
    details: [{ message: expect.stringContaining('The server has no memory') }],
  });
  await cluster.client.apply([job('modest', 1000, 'ads')]);
  await eventually(async () => expect((await cluster.client.cluster()).tasks.PENDING).toBe(1000));
});

test('a server starts on more waiting tasks than its heap holds, and takes their delete', async () => {
  const TASKS = 300_000;
  const cluster = await startCluster({ agentArgs: false, database: 'sqlite' });
  await cluster.client.apply([job('flood', 1)]);
  await eventually(async () => expect(await cluster.tasks()).toHaveLength(1));
  await killNow(cluster.server);

  const database = await openSqlite(cluster.dataDir, builtWorker('sqlite'));
  const only = async (table) => JSON.parse((await database.read(table, 0)).data[0]!);
  const [row, task] = [await only('jobs'), await only('tasks')];
  const grown = { ...row, instances: TASKS, intent: [{ ...row.intent[0], last: TASKS - 1 }] };
  const keys = Array.from({ length: TASKS }, (_, i) => i + 1);
  const data = keys.map((key) => JSON.stringify({ ...task, instance: key - 1 }));
  const changes = [
    { table: 'jobs' as const, put: { keys: [1], data: [JSON.stringify(grown)] }, deleted: [] },
    { table: 'tasks' as const, put: { keys, data }, deleted: [] },
  ];
  expect(await new Promise((done) => database.commit(changes, done))).toBeUndefined();
  await database.close();

  await startSmallServer(cluster);
  const { client } = cluster;
  expect((await client.status('www/devel/flood')).counts.pending).toBe(TASKS);
  expect((await cluster.boreal('why', 'flood')).stdout).toMatch(/fill its\s+share/);
  await client.apply([job('modest', 10, 'ads')]);
  await client.deleteJob('www/devel/flood');
  await eventually(async () =>
    expect(await client.cluster()).toMatchObject({ jobs: 1, tasks: { PENDING: 10 } }),
  );
});

test('bodies that are costly to check are turned away before they are checked in full', async () => {
  const cluster = await startCluster({ agentArgs: false });
  const { call, holder } = callersOf(cluster);
  const { token } = await holder('viewer', 'read');
  const many = (length: number, make) => Array.from({ length }, (_, i) => make(i));
  const thousand = (fields: object) => ({
    jobs: many(1000, (i) => ({ ...job(`j${i}`, 1), ...fields })),
  });
  const unknown = Object.fromEntries(many(10_000, (i) => [`k${i}`, 1]));
  for (const [route, body, status, words] of [
    [
      'POST /v1/plan',
      thousand({ metadata: many(1000, () => ({})) }),
      413,
      'more than 250000 values',
    ],
    ['POST /v1/plan', thousand({ metadata: many(100, () => ({})) }), 400, 'and 990 more'],
    ['POST /v1/plan', { jobs: [unknown] }, 400, 'jobs[0]: has 10000 entries'],
    ['POST /v1/simulate', thousand({ metadata: many(100, () => ({})) }), 400, 'and 990 more'],
    ['POST /v1/simulate', { fit: { spec: unknown } }, 400, 'fit.spec: has 10000 entries'],
    ['POST /v1/usage', unknown, 400, 'has 10000 entries'],
  ] as const) {
    const answer = await call(token, route, body);
    expect(await answer.json()).toMatchObject({ status, detail: expect.stringContaining(words) });
  }
});
