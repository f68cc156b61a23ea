import { expect, test } from 'vitest';
import { collect } from '../../src/cli/iterate.ts';
import { REASON_MEMORY } from '../../src/model/status.ts';
import { eventually, isAlive, killNow, printed, startCluster } from '../support/cluster.ts';

test('what the agent knows reaches people: readiness, one process’s log, memory, notes', async () => {
  const cluster = await startCluster();
  const says = (pattern, ...args) =>
    eventually(async () => expect((await cluster.boreal(...args)).stdout).toMatch(pattern));
  const web = {
    role: 'test',
    name: 'web',
    processes: [
      { name: 'setup', command: 'echo built' },
      { name: 'serve', command: 'echo serving; exec sleep 600', after: ['setup'] },
    ],
    readinessCheck: { command: 'echo cold; false', failures: 1 },
  };
  const hog = {
    role: 'test',
    name: 'hog',
    kind: 'batch',
    resources: { cpu: 1, ram: '16MiB' },
    command: `x=$(head -c 30000000 /dev/zero | tr '\\0' x); sleep 600; echo $x`,
  };
  await cluster.boreal('run', '--detach', cluster.file([web, hog]));

  await says(/ready: The command exited with code 1: "cold"/, 'status', 'test/devel/web');
  await says(/^setup \| built\nserve \| serving\n$/, 'logs', 'test/devel/web');
  await says(/^serving\n$/, 'logs', 'test/devel/web', '--process', 'serve');
  await says(
    /Task used more memory than requested. Its limit is 16MiB/,
    'status',
    'test/devel/hog',
  );
  await says(/limited by polling/, 'host', 'show', 'h1');

  const { events } = await cluster.client.recentEvents({ types: ['task.failed'] });
  expect(events).toMatchObject([
    { data: { reason: REASON_MEMORY, message: expect.stringContaining('16MiB') } },
  ]);
});

test('pitfall 11: an agent that is restarted with no server keeps its task, log and listing', async () => {
  const cluster = await startCluster();
  const { client } = cluster;
  const { job } = await client.putJob({
    role: 'test',
    name: 'web',
    ports: ['http'],
    command: 'sleep 600 & echo $$ $!; wait',
    readinessCheck: { command: 'true', interval: '50ms', timeout: '1m' },
    stop: { withdraw: '0s' },
  });
  const listed = await eventually(async () => {
    const { endpoints } = await client.endpoints(job);
    expect(endpoints).toHaveLength(1);
    return endpoints;
  });
  const log = async () => String(Buffer.concat(await collect(client.logs(listed[0].task))));
  const written = await eventually(async () => /^\d+ \d+\n$/.exec(await log())[0]);
  const pids = written.split(' ').map(Number);

  await killNow(cluster.server);
  await killNow(cluster.agent);
  const agent = cluster.startAgentVia(cluster.url, 'h1');
  await printed(agent, /Cannot reach/);
  await cluster.startServer();
  expect((await client.endpoints(job)).endpoints).toEqual(listed);

  expect(await eventually(log)).toBe(written);
  expect((await client.endpoints(job)).endpoints).toEqual(listed);
  expect(pids.filter(isAlive)).toEqual(pids);
  await client.stop(job);
  await eventually(async () => expect(await cluster.tasks()).toMatchObject([{ status: 'KILLED' }]));
  expect(pids.filter(isAlive)).toEqual([]);
});
