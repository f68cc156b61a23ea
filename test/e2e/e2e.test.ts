import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { connect } from '../../src/server/storage/sqlite-engine.ts';
import { eventually, isAlive, killNow, startCluster } from '../support/cluster.ts';

const HELLO = 'demo/devel/hello';

/** The pid that answers on each port of the example service. */
async function servingPids(cluster) {
  const running = await cluster.tasks({ job: HELLO, status: ['RUNNING'] });
  const pids = [];
  for (const { instance, address, ports } of running) {
    const answer = await (await fetch(`http://${address}:${ports.http}`)).text();
    expect(answer).toContain(`instance ${instance},`);
    pids[instance] = Number(/pid (\d+)/.exec(answer)[1]);
  }
  expect(running).toHaveLength(2);
  return pids;
}

/** A service whose every start leaves a line in a file that Boreal knows nothing of. */
function witnessed(cluster) {
  const log = cluster.file('');
  chmodSync(log, 0o666);
  return {
    job: (name, instances) => ({
      role: 'test',
      name,
      instances,
      resources: { cpu: 0.01, ram: '8MiB', disk: '1MiB' },
      command: `echo "${name}/$BOREAL_INSTANCE $$" >> ${log}; exec sleep 600`,
    }),
    starts: () =>
      readFileSync(log, 'utf8')
        .split('\n')
        .filter(Boolean)
        .map((line) => ({ instance: line.split(' ')[0], pid: Number(line.split(' ')[1]) })),
  };
}

test('a service answers where run says, and a killed instance is replaced', async () => {
  const cluster = await startCluster();
  const { code, stdout } = await cluster.boreal('run', 'examples/hello.yaml');
  expect(code).toBe(0);
  const urls = stdout.match(/http:\S+/g);
  expect(urls).toHaveLength(2);
  await eventually(async () =>
    expect(await (await fetch(urls[1])).text()).toContain('Hello from Boreal, instance 1'),
  );

  const before = await eventually(() => servingPids(cluster));
  process.kill(before[0], 'SIGKILL');
  await eventually(async () => {
    const after = await servingPids(cluster);
    expect(after[0]).not.toBe(before[0]);
    expect(after[1]).toBe(before[1]);
  });
  const history = await cluster.tasks({ job: HELLO, instance: 0 });
  expect(history.map(({ status }) => status)).toEqual(['FAILED', 'RUNNING']);
});

test('a failing batch task is retried to its limit, and shows its exit code', async () => {
  const cluster = await startCluster();
  const command = '[ $BOREAL_INSTANCE = 0 ] || { echo no luck >&2; exit 7; }';
  const job = { role: 'test', name: 'flaky', kind: 'batch', instances: 2, maxFailures: 3, command };
  const { code, stdout } = await cluster.boreal('run', cluster.file(job));

  expect(stdout).toMatch(
    /0 +finished .* exit code 0\n +1 +failed .* exit code 7, after 3 attempts/,
  );
  expect(stdout).toContain('no luck');
  expect(code).toBe(1);
  const attempts = await cluster.tasks({ job: 'test/devel/flaky', instance: 1 });
  expect(attempts.map(({ exitCode }) => exitCode)).toEqual([7, 7, 7]);
});

test('values reach the task as they were written', async () => {
  const cluster = await startCluster({ agentArgs: ['--attribute', 'kernel=1.10'] });
  const file = cluster.file(`
    role: test
    name: values
    kind: batch
    constraints: { kernel: 1.10 }
    env: { A: NO, B: on, C: 1.10, D: 0755, E: '$(id) "é"' }
    command: echo "$A $B $C $D $E"
  `);
  expect(await cluster.boreal('run', file)).toMatchObject({ code: 0 });
  expect((await cluster.boreal('logs', 'values')).stdout).toBe('NO on 1.10 0755 $(id) "é"\n');
});

test.each(['server', 'agent'])(
  'kill -9 of the %s amid launches loses nothing and runs nothing twice',
  async (victim) => {
    const cluster = await startCluster();
    const { job, starts } = witnessed(cluster);
    await cluster.client.apply([job('settled', 3)]);
    await eventually(() => expect(starts()).toHaveLength(3));
    const settled = starts();

    // The kill follows the last acceptance at once, so launches are in flight.
    const late = ['a', 'b', 'c', 'd', 'e'];
    for (const name of late) await cluster.client.apply([job(name, 4)]);
    await killNow(cluster[victim]);
    expect(settled.filter(({ pid }) => isAlive(pid))).toHaveLength(3);
    await (victim === 'server' ? cluster.startServer() : cluster.startAgent());

    // A task that runs after the restart shows that the two have found each other again.
    await cluster.client.apply([job('after', 1)]);
    await eventually(async () => {
      for (const name of ['settled', ...late, 'after']) {
        expect(await cluster.client.status(`test/devel/${name}`)).toMatchObject({
          state: 'running',
        });
      }
      expect(new Set(starts().map(({ instance }) => instance)).size).toBe(24);
    });
    expect(starts()).toHaveLength(24);
    expect(starts().filter(({ pid }) => isAlive(pid))).toHaveLength(24);
    expect(await cluster.tasks({ job: 'test/devel/settled' })).toHaveLength(3);

    expect(await cluster.boreal('stop', 'settled')).toMatchObject({ code: 0 });
    expect(settled.filter(({ pid }) => isAlive(pid))).toEqual([]);
  },
);

test('a server that cannot commit lets go of its hosts and exits with the cause; the next loses nothing', async () => {
  const cluster = await startCluster({ database: 'sqlite' });
  const { job, starts } = witnessed(cluster);
  await cluster.client.apply([job('web', 2)]);
  await eventually(async () =>
    expect((await cluster.client.status('test/devel/web')).state).toBe('running'),
  );
  await eventually(() => expect(starts()).toHaveLength(2));

  const database = connect(join(cluster.dataDir, 'boreal.db'));
  database.exec("PRAGMA busy_timeout = 10000; INSERT INTO terms VALUES (2, 'other', 0)");
  database.close();
  const [killed, spared] = starts();
  process.kill(killed.pid, 'SIGKILL');
  expect(await cluster.server.ended).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(
      /The database cannot be written: another server has taken over\n$/,
    ),
  });

  await cluster.startServer();
  await eventually(() => expect(starts()).toHaveLength(3));
  expect((await cluster.tasks()).filter(({ status }) => status === 'FAILED')).toHaveLength(1);
  expect(isAlive(spared.pid)).toBe(true);
});

test('a preferred job evicts exactly what it needs, and the victims come back', async () => {
  const cluster = await startCluster({ serverArgs: ['--preemption-delay', '1s'] });
  const { boreal } = cluster;
  const job = 'research/devel/background';
  expect(await boreal('run', 'examples/preemption/background.yaml')).toMatchObject({ code: 0 });
  const first = await cluster.tasks({ job });

  const refused = await boreal('run', 'examples/preemption/urgent.yaml');
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/quota/i) });
  await boreal('quota', 'set', 'shop', '--cpu', '1', '--ram', '1GiB', '--disk', '1GiB');
  const plan = await boreal('plan', 'examples/preemption/urgent.yaml');
  expect(plan.stdout).toMatch(/h1 +0 +\S+background\/\d and \S+background\/\d\n/);
  expect(await boreal('run', 'examples/preemption/urgent.yaml')).toMatchObject({ code: 0 });

  const victims = await cluster.tasks({ job, status: ['KILLED'] });
  expect(victims).toHaveLength(2);
  for (const { instance } of victims) {
    expect(plan.stdout).toContain(`${job}/${instance}`);
    expect((await boreal('status', `background/${instance}`)).stdout).toMatch(
      /PREEMPTING .*shop.devel.urgent/,
    );
  }
  const spared = await cluster.tasks({ job, status: ['RUNNING'] });
  expect([...victims, ...spared].map(({ id }) => id).sort()).toEqual(
    first.map(({ id }) => id).sort(),
  );
  expect((await boreal('why', 'background')).stdout).toMatch(/2 instances .* waiting for room/);

  await boreal('stop', 'urgent');
  expect(await boreal('wait', 'background')).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('4 running'),
  });
  expect(await cluster.tasks({ job })).toHaveLength(6);
});
