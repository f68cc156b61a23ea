import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { eventually, isAlive, killNow, printed, workspace } from '../support/cluster.ts';
import { job } from '../support/commands.ts';

const READY = /Ctrl-C stops/;
const ANY_PORT = ['--listen', '127.0.0.1:0'];

function devSpace() {
  const space = workspace();
  space.agentDirs.add(join(space.dir, 'state/boreal/dev/agent'));
  return space;
}

/** Every process beneath this one, at this moment. */
function descendantsOf(pid) {
  const table = execFileSync('ps', ['-A', '-o', 'pid=,ppid='], { encoding: 'utf8' });
  const pairs = table
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/ +/).map(Number));
  const below = (parent) =>
    pairs.filter(([, ppid]) => ppid === parent).flatMap(([child]) => [child, ...below(child)]);
  return below(pid);
}

async function servingPid(run) {
  const [, url] = await printed(run, /curl (\S+)/);
  const answer = await eventually(async () => (await fetch(url)).text());
  return Number(/^Hello from Boreal.* pid (\d+)/.exec(answer)[1]);
}

test('npm start builds a fresh checkout, runs the examples, gives working hints and stops cleanly, twice', async () => {
  const space = devSpace();
  const checkout = join(space.dir, 'a checkout');
  for (const path of [
    'src',
    'ui',
    'scripts',
    'examples',
    'package.json',
    'package-lock.json',
    'rolldown.config.ts',
    'tsconfig.json',
    'tsconfig.types.json',
  ]) {
    cpSync(path, join(checkout, path), { recursive: true });
  }
  // Tests reach no registry, so the install itself is not tried here.
  symlinkSync(resolve('node_modules'), join(checkout, 'node_modules'));
  space.env.npm_config_update_notifier = 'false';
  const npmStart = () => space.spawnProgram('npm', ['start', '--', ...ANY_PORT], checkout);

  async function pressCtrlC(run) {
    const processes = descendantsOf(run.child.pid);
    expect(processes).toContain(await servingPid(run));
    process.kill(-run.child.pid, 'SIGINT');
    expect(await run.ended).toMatchObject({ code: 0 });
    expect(processes.filter(isAlive)).toEqual([]);
    expect(existsSync(space.env.BOREAL_DEV_FILE)).toBe(false);
  }

  const first = npmStart();
  await printed(first, READY);
  expect(first.stderr).toContain('Building');
  expect(first.stdout).toContain('demo/devel/primes: 3 finished');
  const hints = first.stdout.match(/^ +node dist\/cli.js .*#.*/gm);
  const results = [];
  for (const hint of hints)
    results.push(await space.spawnProgram('sh', ['-c', hint], checkout).ended);
  expect(results).toMatchObject([
    { code: 0, stdout: expect.stringContaining('demo/devel/hello') },
    { code: 0, stdout: '9592 primes from 0 to 100000\n' },
    { code: 0, stdout: expect.stringContaining('3 running') },
    { code: 1, stdout: expect.stringContaining('cannot fit on any host') },
    { code: 0, stdout: expect.stringContaining('Usage') },
  ]);
  await pressCtrlC(first);

  const second = npmStart();
  await printed(second, READY);
  expect(second.stderr).not.toContain('Building');
  expect(second.stdout).toContain('demo/devel/hello: 2 running');
  expect(second.stdout).toContain('demo/devel/primes has already run');
  await pressCtrlC(second);
});

test('after SIGTERM or SIGHUP nothing is left, and jobs come back at the next start', async () => {
  const space = devSpace();
  for (const [signal, ...files] of [['SIGTERM', 'examples/hello.yaml'], ['SIGHUP']]) {
    const dev = space.start('dev', ...ANY_PORT, ...files);
    await printed(dev, READY);
    const pid = await eventually(async () => {
      const { task } = (await space.json('status', 'hello')).instances[0];
      return Number(
        /pid (\d+)/.exec(await (await fetch(`http://127.0.0.1:${task.ports.http}`)).text())[1],
      );
    });
    const processes = descendantsOf(dev.child.pid);
    expect(processes).toContain(pid);
    // A closed terminal takes the output with it.
    if (signal === 'SIGHUP') dev.child.stderr.destroy();
    dev.child.kill(signal);
    expect(await dev.ended).toMatchObject({ code: 0 });
    expect(processes.filter(isAlive)).toEqual([]);
  }
});

test('Ctrl-C stops cron and system tasks and an update too, and the next start takes them up', async () => {
  const space = devSpace();
  const web = (command) => space.file(job('web', { command, update: { pulse: '1m' } }));
  const cron = space.file(job('slow', { kind: 'cron', schedule: '@yearly' }));
  const files = ['examples/every-host.yaml', cron, web('exec sleep 600')];
  const first = space.start('dev', ...ANY_PORT, ...files);
  await printed(first, READY);
  await space.boreal('cron', 'start', 'slow', '--detach');
  await space.boreal('run', web('exec sleep 601'));
  const allRun = () =>
    eventually(async () => {
      const { jobs } = await space.json('status');
      expect(jobs.map(({ counts }) => counts.running)).toEqual([1, 1, 1]);
      for (const name of ['load', 'slow', 'web'])
        expect(await space.boreal('exec', name, '--', 'true')).toMatchObject({ code: 0 });
    });
  await allRun();
  const processes = descendantsOf(first.child.pid);
  first.child.kill('SIGINT');
  expect(await first.ended).toMatchObject({ code: 0, stderr: expect.stringMatching(/next start/) });
  expect(processes.filter(isAlive)).toEqual([]);

  const second = space.start('dev', ...ANY_PORT, ...files);
  await printed(second, READY);
  await printed(second, /It takes over from update 1/);
  await allRun();
});

test('after kill -9 the next start takes back the same processes', async () => {
  const space = devSpace();
  const first = space.start('dev', ...ANY_PORT, 'examples/hello.yaml');
  const pid = await servingPid(first);
  const [agent] = descendantsOf(first.child.pid);
  await killNow(first);
  await eventually(() => expect(isAlive(agent)).toBe(false));
  expect(await servingPid(space.start('dev', ...ANY_PORT, 'examples/hello.yaml'))).toBe(pid);
});

test('a second dev on the same data is refused, and the first is still found', async () => {
  const space = devSpace();
  await printed(
    space.start('dev', ...ANY_PORT, '--cpu', '3', '--ram', '1GiB', '--revocable-cpu', '2'),
    READY,
  );
  const second = await space.boreal('dev', ...ANY_PORT);
  expect(second).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^.*state\/boreal\/dev.*\n$/),
  });
  expect((await space.json('host', 'list')).hosts).toMatchObject([
    { name: 'local', state: 'up', resources: { cpu: 3, ram: '1GiB' }, revocableCpu: { total: 2 } },
  ]);
});
