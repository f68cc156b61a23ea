import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CLI, eventually, killNow, printed, startCluster } from '../support/cluster.ts';
import { hosts, job, refused, said } from '../support/commands.ts';

test('a service is scaled, stopped in part, started again, restarted and deleted', async () => {
  const { boreal, file, json, tasks } = await startCluster();
  const quick = { instances: 3, update: { watch: '0s' } };
  const web = file(job('web', { ...quick, env: { A: 'a', B: 'b' } }));
  const running = async () =>
    (await tasks({ status: ['RUNNING'] }))
      .sort((a, b) => a.instance - b.instance)
      .map(({ id }) => id);
  expect(await boreal('run', '--detach', web)).toMatchObject({
    code: 0,
    stdout: 'www/devel/web: created\n',
  });
  expect(await boreal('wait', 'www/web')).toMatchObject(said(0, '3 running'));
  const first = await running();

  expect(await boreal('stop', 'web/1-2')).toMatchObject(said(0, '2 stopped, 1 running'));
  const reordered = file(job('web', { ...quick, env: { B: 'b', A: 'a' } }));
  expect(await boreal('run', reordered)).toMatchObject(said(0, '3 running'));
  const second = await running();
  expect(second.filter((id) => first.includes(id))).toEqual([first[0]]);

  expect(await json('restart', 'web/0')).toMatchObject({ result: 'running' });
  expect((await running()).filter((id) => second.includes(id))).toEqual(second.slice(1));
  expect(await boreal('scale', 'web', '1')).toMatchObject(said(0, ': 1 running'));
  expect((await boreal('status')).stdout).toMatch(
    /www\/devel\/web +service +preemptible +running +1 running/,
  );

  expect(await boreal('scale', 'web', '0')).toMatchObject(refused('to run none:'));
  expect(await boreal('delete', 'web/0')).toMatchObject(refused('leave out /0'));
  expect(await boreal('logs', 'web/9')).toMatchObject(refused('There is no instance 9'));
  expect(await boreal('delete', 'wbe')).toMatchObject(refused('did you mean www/devel/web?'));
  expect(await boreal('delete', 'web')).toMatchObject(said(0, 'www/devel/web: deleted'));
  expect(await json('status')).toEqual({ jobs: [] });
});

test('a crash at start is no success, then or at the next run; its fix is', async () => {
  const { boreal, file, tasks } = await startCluster({
    config: { flapping: { initialDelay: '1m', maxDelay: '1m' } },
  });
  const broken = file(job('web', { command: 'printf "bad \\033[2Jconfig" >&2; exit 3' }));
  for (const _ of ['first', 'again']) {
    const run = await boreal('run', broken);
    expect(run).toMatchObject(said(1, 'instance 0 crashed: exit code 3'));
    expect(run.stdout).toContain('bad \\u001b[2Jconfig');
  }
  await eventually(async () =>
    expect(await boreal('why', 'web')).toMatchObject(said(0, 'bad \\u001b[2Jconfig')),
  );
  expect(await boreal('logs', 'web', '--stderr')).toMatchObject({ stdout: 'bad \x1b[2Jconfig' });
  expect((await boreal('status')).stdout).toMatch(/web +service +preemptible +crashing/);
  const [failed, held] = await tasks();
  expect(held.events[0].message).toMatch(/^Held back for (\d+s|1m), because/);
  expect(await boreal('run', file(job('web')))).toMatchObject(said(0, '1 running'));
  // Its id still leads to the log of a task that has been replaced.
  expect(await boreal('logs', failed.id, '--stderr')).toMatchObject({
    stdout: 'bad \x1b[2Jconfig',
  });
});

test('a batch job larger than the cluster is followed to its end, and runs again only by restart', async () => {
  const { boreal, file, json, tasks } = await startCluster();
  const batch = file(
    job('sums', { kind: 'batch', instances: 2, resources: { cpu: 2 }, command: 'sleep 1' }),
  );
  expect(await boreal('run', batch)).toMatchObject(said(0, '2 finished'));
  expect(await boreal('run', batch)).toMatchObject(said(0, 'has already run. To run it again:'));
  expect(await tasks()).toHaveLength(2);
  expect(await json('restart', 'sums/1')).toMatchObject({ result: 'finished' });
  expect(await tasks()).toHaveLength(3);
});

test('run says why a job cannot be placed, and the job starts when room comes', async () => {
  const { boreal, file, simulate } = await startCluster({ agentArgs: false });
  await simulate(hosts(4, 4));
  const run = await boreal('run', file(job('big', { resources: { ram: '12GiB' } })));
  expect(run).toMatchObject(said(1, 'www/devel/big: instance 0 cannot fit on any host'));
  expect(run.stdout).toMatch(
    /4 of 4 +Insufficient: RAM.*Nearest host: s0.*12GiB.*→ ram 8GiB.*stays queued/s,
  );
  expect(await boreal('wait', 'big', '--timeout', '200ms')).toMatchObject(
    refused('Gave up after 200ms'),
  );

  const spread = await boreal(
    'run',
    file(job('spread', { instances: 3, constraints: { rack: 'limit:1' } })),
  );
  expect(spread).toMatchObject(said(1, '2 running, 1 pending'));

  await simulate([{ ...hosts(1, 8)[0], name: 'large' }]);
  expect(await boreal('wait', 'big')).toMatchObject(said(0, 'large'));
  expect(await boreal('why', 'big')).toMatchObject(said(0, 'nothing is waiting'));
});

test('output stays short for 100,000 instances', async () => {
  const { boreal, file, simulate } = await startCluster({ agentArgs: false });
  await simulate(hosts(20, 10));
  const huge = file(job('huge', { instances: 100_000 }));
  for (const args of [
    ['plan', huge],
    ['run', huge],
    ['status', 'huge'],
    ['why', 'huge'],
    ['stop', 'huge'],
  ]) {
    const { stdout, stderr } = await boreal(...args);
    expect(stdout + stderr).toMatch(/(100|98),000/);
    expect(stdout.split('\n').length).toBeLessThan(60);
    expect(stdout.length).toBeLessThan(5000);
  }
});

test('logs are tailed and followed; wait outlasts a restart of the server', async () => {
  const cluster = await startCluster();
  const { boreal, start, dir, file } = cluster;
  const gate = `${dir}/gate`;
  const command = `echo one; echo two; until [ -e ${gate} ]; do sleep 0.05; done; echo three`;
  await boreal('run', '--detach', file(job('talk', { kind: 'batch', command })));
  await printed(start('logs', 'talk', '-f'), /two/);
  expect((await boreal('logs', 'talk/0', '--tail', '1')).stdout).toBe('two\n');

  const waiting = start('wait', 'talk');
  await printed(waiting, /1 running/);
  await killNow(cluster.server);
  await cluster.startServer();
  await eventually(async () => expect((await cluster.client.host('h1')).state).toBe('up'));
  const following = start('logs', 'talk', '-f', '--json');
  await printed(following, /two/);
  writeFileSync(gate, '');
  expect(await waiting.ended).toMatchObject(said(0, '1 finished'));
  const pieces = (await following.ended).stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).text);
  expect(pieces.join('')).toBe('one\ntwo\nthree\n');
});

test('on a terminal, logs cannot send control sequences', async ({ skip }) => {
  const hasScript = /util-linux/.test(spawnSync('script', ['--version']).stdout);
  skip(!hasScript && !process.env.CI, "needs util-linux's script, for a terminal");
  const { boreal, file, spawnProgram } = await startCluster();
  await boreal('run', file(job('loud', { kind: 'batch', command: 'printf "\\033]0;title\\007"' })));
  const { stdout } = await spawnProgram('script', ['-qec', `node '${CLI}' logs loud`, '/dev/null'])
    .ended;
  expect(stdout).toBe('\\u001b]0;title\\u0007');
});

test('hosts are listed and shown, and removed only once disconnected', async () => {
  const { boreal, file, json, agent, tasks } = await startCluster({
    agentArgs: ['--attribute', 'rack=a'],
  });
  await boreal('run', file(job('web', { resources: { cpu: 0.5, ram: '1GiB' } })));
  expect((await boreal('host', 'list')).stdout).toMatch(
    /h1 +up +1 +1.5 of 2 +3GiB of 4GiB .* rack=a/,
  );
  expect((await boreal('host', 'show', 'h1')).stdout).toMatch(/www\/devel\/web\/0 +RUNNING/);
  expect(await boreal('host', 'show', 'h2')).toMatchObject(refused('did you mean h1?'));
  expect(await boreal('host', 'remove', 'h1')).toMatchObject(refused('connected'));

  await killNow(agent);
  await eventually(async () =>
    expect(await json('host', 'remove', 'h1')).toEqual({ host: 'h1', lostTasks: 1 }),
  );
  expect((await tasks())[0].status).toBe('LOST');
});

test('setting one amount of a quota keeps the others', async () => {
  const { boreal, json } = await startCluster({ agentArgs: false });
  const partial = await boreal('quota', 'set', 'www', '--cpu', '4', '--ram', '8GiB');
  expect(partial.stderr).toContain('none fits this quota yet; give --disk too.');
  expect((await json('quota', 'set', 'www', '--disk', '1TiB')).limit).toEqual({
    cpu: 4,
    ram: '8GiB',
    disk: '1TiB',
    gpu: 0,
  });
  expect((await boreal('quota', 'list')).stdout).toMatch(/www +0 of 4 +0 of 8GiB +0 of 1TiB/);
  const weighted = await boreal('quota', 'set', 'www', '--weight', '2.5');
  expect(weighted.stdout).toMatch(/WEIGHT\nwww +0 of 4 .* 2\.5\n/);
});

test('the client pages, and refuses to overwrite a version that it has not seen', async () => {
  const { client, tasks } = await startCluster({ agentArgs: false });
  await client.putJob(job('web', { instances: 5 }));
  await eventually(async () => expect(await tasks({ pageSize: 2 })).toHaveLength(5));

  const { job: read, version } = await client.getJob('www/devel/web');
  expect(await client.putJob({ ...read, instances: 6 }, { ifVersion: version })).toMatchObject({
    result: 'changed',
  });
  await expect(
    client.putJob({ ...read, instances: 7 }, { ifVersion: version }),
  ).rejects.toMatchObject({ code: 'version-mismatch' });
  await client.reconcile();
  expect(await client.cluster()).toMatchObject({ jobs: 1 });
});
