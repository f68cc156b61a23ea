/** Updates and drains of real processes, under a client that sends requests all the while. */
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { eventually, killNow, printed, startCluster } from '../support/cluster.ts';
import { said } from '../support/commands.ts';
import { sendTraffic } from '../support/traffic.ts';

const JOB = 'demo/devel/rolling';
const EXAMPLE = parse(readFileSync('examples/rolling.yaml', 'utf8'));
const LOOPBACK = ['--address', '127.0.0.1'];

/** The example service, running release one, and quicker than it is written. */
async function startServing(fields = {}) {
  const cluster = await startCluster({ agentArgs: LOOPBACK });
  const release = (RELEASE, more = {}) =>
    cluster.file({
      ...EXAMPLE,
      env: { ...EXAMPLE.env, RELEASE },
      healthCheck: { ...EXAMPLE.healthCheck, interval: '200ms', timeout: '20s' },
      update: { watch: '200ms' },
      stop: { withdraw: '1s' },
      ...fields,
      ...more,
    });
  expect(await cluster.boreal('run', release('one'))).toMatchObject({ code: 0 });
  const served = async () => {
    const { endpoints } = await cluster.client.endpoints(JOB);
    const answers = endpoints
      .sort((a, b) => a.instance - b.instance)
      .map(async ({ ports }) => (await fetch(`http://127.0.0.1:${ports.http}`)).text());
    return (await Promise.all(answers)).map((answer) => answer.trim().split(' ')[1]);
  };
  return { ...cluster, release, served, traffic: await sendTraffic(cluster.client, JOB) };
}

/** Crashes only on instance 1, so that the rollback has a finished instance to undo too. */
const BREAKS_SECOND = {
  command: `[ $BOREAL_INSTANCE != 1 ] || RELEASE=broken\n${EXAMPLE.command}`,
};

test('a good update drops no request', async () => {
  const { boreal, release, served, traffic } = await startServing();
  const run = await boreal('run', release('two'));

  expect(run).toMatchObject(said(0, 'update 1 finished; 3 running'));
  expect(run.stdout).toMatch(/instance \d: its old task on h1 is stopping/);
  expect(await served()).toEqual(['two', 'two', 'two']);
  const { answers, dropped, fewest } = await traffic.stop();
  expect([...answers.keys()]).toEqual(['release one', 'release two']);
  expect({ dropped, fewest }).toEqual({ dropped: [], fewest: 2 });
});

test("a surge and then a drain drop no request of a service's only instance", async () => {
  const cluster = await startServing({ instances: 1, sla: undefined });
  const { boreal, start, release, served, traffic, tasks } = cluster;
  const surging = { update: { watch: '200ms', surge: true } };
  expect(await boreal('run', release('broken', surging))).toMatchObject(said(1, 'rolled back'));
  expect(await boreal('exec', 'rolling', '--', 'printenv', 'RELEASE')).toMatchObject(
    said(0, 'one'),
  );
  expect(await boreal('run', release('two', surging))).toMatchObject({ code: 0 });

  const draining = start('host', 'drain', 'h1');
  await printed(draining, /no deadline.*h1: demo\/devel\/rolling\/0: its new task has no host/s);
  expect((await boreal('host', 'show', 'h1')).stdout).toMatch(
    /up, draining.*no deadline.*rolling\/0 +RUNNING .* its new task has no host/s,
  );
  await cluster.startAgent('h2', ...LOOPBACK);
  expect(await draining.ended).toMatchObject(said(0, 'h1: drained'));

  expect(await tasks({ status: ['RUNNING'] })).toMatchObject([{ host: 'h2' }]);
  expect(await served()).toEqual(['two']);
  expect(await traffic.stop()).toMatchObject({ dropped: [], fewest: 1 });
});

test('a bad update rolls back by itself and names the cause', async () => {
  const { boreal, release, served, traffic } = await startServing();
  const run = await boreal('run', release('broken'));

  const cause = /Instance 0 failed: Exited with code 3\.\n +│ cannot read settings\.json/;
  expect(run).toMatchObject(said(1, /update 1 rolling back.*update 1 rolled back; 3 running/s));
  expect(run.stdout).toMatch(cause);
  expect(await boreal('wait', 'rolling')).toMatchObject(said(1, cause));
  expect(await boreal('update', 'show', 'rolling')).toMatchObject(said(0, cause));

  const healthCheck = { command: 'echo no database >&2; false', interval: '50ms', grace: '0s' };
  expect(await boreal('run', release('two', { healthCheck }))).toMatchObject(
    said(1, /rolled back.*Instance 0 failed: Failed health check!.*no database/s),
  );
  expect(await served()).toEqual(['one', 'one', 'one']);
  expect(await traffic.stop()).toMatchObject({ dropped: [], fewest: 2 });
});

test.each([
  { kind: 'good', more: {}, code: 0, status: 'ROLLED_FORWARD', ends: 'two', killed: [0, 1, 2] },
  { kind: 'bad', more: BREAKS_SECOND, code: 1, status: 'ROLLED_BACK', ends: 'one', killed: [0, 0] },
])('kill -9 of the server amid a $kind update changes nothing in the outcome', async (expected) => {
  const cluster = await startServing();
  const { client, start, release, served, traffic, tasks } = cluster;
  const run = start('run', release('two', expected.more), '--json');
  await eventually(async () => expect((await client.update(1)).counts.passed).toBeGreaterThan(0));
  await killNow(cluster.server);
  const restarted = new Date().toISOString();
  await cluster.startServer();

  const { code, stdout } = await run.ended;
  const { update } = JSON.parse(stdout).jobs[0].outcome;
  expect({ code, status: update.status }).toEqual({ code: expected.code, status: expected.status });
  expect(update.changed > restarted).toBe(true);
  expect(update.failures).toMatchObject(code ? [{ instance: 1, exitCode: 3 }] : []);
  expect(await served()).toEqual(Array(3).fill(expected.ends));
  // How often the bad instance got to try is a matter of timing. No other was stopped needlessly.
  const killed = (await tasks({ status: ['KILLED'] })).map(({ instance }) => instance);
  expect(killed.filter((instance) => !code || instance !== 1)).toEqual(expected.killed);
  expect(await traffic.stop()).toMatchObject({ dropped: [], fewest: 2 });
});
