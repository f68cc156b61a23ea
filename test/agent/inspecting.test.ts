import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { collect } from '../../src/cli/iterate.ts';
import { CLI, eventually, isAlive, killNow, printed } from '../support/cluster.ts';
import { directoryWith } from '../support/files.ts';
import { AGENT_USERS, startWorkbench } from '../support/workbench.ts';

test('files are listed and read, also once the task has ended, and no path leads out', async () => {
  const { boreal, json, client, ended } = await startWorkbench();
  const { id } = await ended('maker', {
    command: `mkdir v1; seq 100000 >v1/big; printf hi >v1/a; touch v1/b; mkfifo pipe
      ln -s v1 current; ln -s ../task.json up; ln -s "$PWD/../task.json" far; ln -s loop loop`,
  });
  const read = (path) => text(client.readFile(id, path));

  expect((await boreal('files', 'maker')).stdout).toMatch(/current -> v1\n[^]*v1\/\n$/);
  expect((await json('files', 'maker/0', 'v1')).files[0]).toMatchObject({ name: 'a', bytes: 2 });
  expect(await boreal('files', 'maker', 'current/../current/a')).toMatchObject({ stdout: 'hi' });
  expect((await read('v1/big')).split('\n')).toHaveLength(100_001);
  const paged = await collect(client.files(id, 'v1', { pageSize: 1 }));
  expect(paged.map(({ name }) => name)).toEqual(['a', 'b', 'big']);

  for (const path of ['../task.json', 'v1/../../task.json', 'up', 'far', 'loop', 'pipe']) {
    await expect(read(path), path).rejects.toMatchObject({ code: 'forbidden' });
  }
  await expect(read('v1/none')).rejects.toMatchObject({ code: 'not-found' });
  await expect(read('v1')).rejects.toThrow('is not a file');
  await expect(read('a\0b')).rejects.toMatchObject({ code: 'invalid' });
  expect(await boreal('exec', 'maker', '--', 'true')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not running'),
  });
});

test.for(AGENT_USERS)('exec runs as the task does, under an agent that is %s', async (user) => {
  const { boreal, client, running, spawnProgram } = await startWorkbench({ user });
  const facts = 'id -u; pwd; echo $GREETING $BOREAL_TASK_ID; grep -s memory /proc/self/cgroup; :';
  const { id } = await running('web', {
    env: { GREETING: 'hi' },
    command: `(${facts}) >draft; mv draft facts; exec sleep 600`,
  });
  const own = await eventually(() => text(client.readFile(id, 'facts')));
  expect(
    await boreal('exec', 'web/0', '--', 'sh', '-c', `${facts}; echo no >&2; exit 7`),
  ).toMatchObject({ stdout: own, stderr: 'no\n', code: 7 });
  expect(await boreal('exec', 'web', '--', 'no-such-program')).toMatchObject({ code: 127 });
  const piped = (input, command) =>
    spawnProgram('sh', ['-c', `${input} | "$0" "$1" exec web -- ${command}`, process.execPath, CLI])
      .ended;
  expect(await piped('echo abc', 'tr a-z A-Z')).toMatchObject({ stdout: 'ABC\n', code: 0 });
  expect(await piped('yes', 'head -n 1')).toMatchObject({ stdout: 'y\n', code: 0 });

  const sent = randomBytes(3 * 2 ** 20);
  const events = await collect(client.exec(id, ['cat'], { stdin: Readable.from([sent]) }));
  expect(events.pop()).toEqual({ type: 'exit', code: 0 });
  expect((await buffer(Readable.from(events.map(({ data }) => data)))).equals(sent)).toBe(true);
});

test('a command ends with its client, even one that floods it with unread input', async () => {
  const { start, running, spawnProgram, boreal } = await startWorkbench();
  await running('web', { command: 'exec sleep 600' });
  const script = 'sleep 600 & echo pid $!; wait';
  const flood = `yes | "$0" "$1" exec web -- sh -c '${script}'`;
  const client = spawnProgram('sh', ['-c', flood, process.execPath, CLI]);
  const pid = Number((await printed(client, /pid (\d+)/))[1]);
  expect(isAlive(pid)).toBe(true);
  process.kill(-client.child.pid!, 'SIGKILL');
  await eventually(() => expect(isAlive(pid)).toBe(false));

  const outlived = start('exec', 'web', '--', 'sh', '-c', script);
  await printed(outlived, /pid/);
  await boreal('stop', 'web');
  expect(await outlived.ended).toMatchObject({ code: 137 });
});

test.for(AGENT_USERS)('status shows use, and outlasts a frozen agent that is %s', async (user) => {
  const { boreal, json, client, running, agent } = await startWorkbench({ user });
  const hog = 'globalThis.kept = Buffer.alloc(64 * 2 ** 20, 1); for (;;);';
  const { id } = await running('busy', {
    resources: { cpu: 0.5, ram: '256MiB' },
    command: `exec '${process.execPath}' -e '${hog}'`,
  });
  await eventually(async () => {
    const [usage] = await client.usage([id, 'no-such-task']);
    expect(usage.ramBytes).toBeGreaterThan(64 * 2 ** 20);
    expect(usage.cpu).toBeGreaterThan(0.02);
  });
  await eventually(async () =>
    expect((await boreal('status', 'busy')).stdout).toMatch(/CPU +RAM\n.* \d\.\d\d +\d+MiB/),
  );
  agent.child.kill('SIGSTOP');
  expect(await json('status', 'busy')).toMatchObject({ status: { state: 'running' }, usage: [] });
});

test('logs -f follows every instance across restarts of its task and of the agent', async () => {
  const { boreal, start, running, agent, startAgent } = await startWorkbench();
  const tick = 'while :; do sleep 0.1; [ -e tock ] && echo tock; done';
  await running('talk', {
    instances: 2,
    processes: [
      { name: 'main', command: `echo "I am $BOREAL_INSTANCE"; ${tick}` },
      { name: 'side', command: 'echo aside' },
    ],
  });
  const all = start('logs', 'talk', '-f', '--process', 'main');
  await printed(all, /0 \| I am 0\n/);
  await printed(all, /1 \| I am 1\n/);
  expect((await boreal('logs', 'talk', '--process', 'side')).stdout).toBe('0 | aside\n1 | aside\n');
  expect((await boreal('logs', 'talk/1', '--process', 'sid')).stderr).toContain(
    'did you mean side',
  );
  expect((await boreal('files', 'talk')).stderr).toContain('choose one, such as talk/0');

  await boreal('restart', 'talk/1');
  await printed(all, /I am 1\n[^]*I am 1\n/);
  await killNow(agent);
  await startAgent();
  await eventually(async () =>
    expect(await boreal('exec', 'talk/0', '--', 'touch', 'tock')).toMatchObject({ code: 0 }),
  );
  await printed(all, /0 \| tock/);
  await boreal('stop', 'talk');
  expect(await all.ended).toMatchObject({ code: 0 });
  expect(all.stdout.match(/I am \d|aside/g).sort()).toEqual(['I am 0', 'I am 1', 'I am 1']);
});

test('logs -f loses nothing written while the agent or the server was down', async () => {
  const bench = await startWorkbench();
  const { start, running } = bench;
  const dir = directoryWith();
  chmodSync(dir, 0o777);
  const after = (name) => `until [ -e ${dir}/${name} ]; do sleep 0.05; done`;
  const whileDown = async (name) => {
    writeFileSync(join(dir, name), '');
    await eventually(() => expect(existsSync(join(dir, `${name}.done`))).toBe(true));
  };
  await running('talk', {
    kind: 'batch',
    command: `echo old; printf on; ${after('a')}; echo e; touch ${dir}/a.done
      ${after('b')}; echo two; touch ${dir}/b.done`,
  });
  await eventually(async () => expect((await bench.boreal('logs', 'talk')).stdout).toBe('old\non'));
  const all = start('logs', 'talk', '-f', '--tail', '1');
  await printed(all, /^on/);
  await killNow(bench.server);
  await whileDown('a');
  await bench.startServer();
  await printed(all, /^one\n/);
  await killNow(bench.agent);
  await whileDown('b');
  await bench.startAgent();

  expect(await all.ended).toMatchObject({ code: 0, stdout: 'one\ntwo\n' });
});

test('logs -f takes up an instance that is added, or added again', async () => {
  const { boreal, start, running } = await startWorkbench();
  await running('talk', { command: 'echo "I am $BOREAL_INSTANCE"; exec sleep 600' });
  const all = start('logs', 'talk', '-f');
  await printed(all, /I am 0/);
  await boreal('scale', 'talk', '2');
  await printed(all, /I am 1/);
  await boreal('scale', 'talk', '1');
  await boreal('scale', 'talk', '2');
  await printed(all, /I am 1[^]*I am 1/);
  await boreal('stop', 'talk');

  expect(await all.ended).toMatchObject({ code: 0, stdout: 'I am 0\n1 | I am 1\n1 | I am 1\n' });
});
