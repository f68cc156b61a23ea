import { rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { alive, launchOf, standIn, until } from '../support/agent-harness.ts';

test('a host describes itself from its flags, and detects the rest', async () => {
  const rig = await standIn();
  const flags = '--cpu 2.5 --gpu 2 --revocable-cpu 1 --attribute rack=a --attribute tag=x,y=z';
  await rig.agent(...flags.split(' '), '--ports', '21000-21009');

  const { host } = rig.hellos[0];
  expect(host).toMatchObject({
    address: '127.0.0.1',
    attributes: { host: ['h1'], rack: ['a'], tag: ['x', 'y=z'] },
    resources: { cpu: 2500, gpu: 2000 },
    revocableCpu: 1000,
    ports: { first: 21_000, last: 21_009 },
  });
  expect(Math.min(host.resources.ram, host.resources.disk)).toBeGreaterThan(100);
  expect(statSync(join(rig.dataDir, 'identity.json')).mode & 0o777).toBe(0o600);
});

test('bad input gets its cause and its fix, and no stack trace', async () => {
  const rig = await standIn();
  const cases: [string[], string][] = [
    [['--ram', '512'], '--ram: a size needs a unit; did you mean 512MiB?'],
    [['--token-file', join(rig.dir, 'absent')], 'Cannot read the token file'],
    [['--token-file', rig.dir], 'does not hold a token'],
    [['--data-dir', join(rig.tokenFile, 'data')], 'Cannot use the data directory'],
  ];
  for (const [flags, words] of cases) {
    const agent = rig.cli(...rig.flags(), ...flags);
    expect(await agent.exited).toBe(1);
    expect(agent.output.trim().split('\n')).toEqual([expect.stringContaining(words)]);
  }
  expect(await rig.cli('--server', rig.url).exited).toBe(2);
});

test('a data directory serves one agent at a time, under one name', async () => {
  const rig = await standIn();
  const first = await rig.agent();
  const second = rig.cli(...rig.flags());
  expect(await second.exited).toBe(1);
  expect(second.output).toContain(`Another agent (pid ${first.child.pid})`);

  await first.kill('SIGKILL');
  const renamed = rig.cli(...rig.flags(), '--name', 'h2');
  expect(await renamed.exited).toBe(1);
  expect(renamed.output).toContain('belongs to the host h1');
});

test('a host that is not let in exits with the reason', async () => {
  const rig = await standIn();
  rig.greeting = { type: 'refused', message: 'That name is taken.' };
  const refused = rig.fork();
  expect([await refused.exited, refused.output]).toEqual([1, 'That name is taken.\n']);

  rig.credentials.clear();
  writeFileSync(rig.tokenFile, 'wrong');
  const unknown = rig.cli(...rig.flags());
  expect(await unknown.exited).toBe(1);
  expect(unknown.output).toContain('did not accept the token');
});

test('an enrolled host needs neither the token nor its name again', async () => {
  const rig = await standIn();
  await (await rig.agent()).kill('SIGKILL');
  rmSync(rig.tokenFile);
  rig.cli(...rig.flags());

  expect(await until(() => rig.hellos[1])).toMatchObject({ cluster: 'one', host: { name: 'h1' } });
});

test.each([
  [{ cluster: 'two', epoch: 9 }, 'another cluster'],
  [{ epoch: 4 }, 'out of date'],
  [{ type: 'refused', message: 'Go away.' }, 'Go away.'],
])('greeted with %o, it obeys nothing, keeps its tasks and tries on', async (change, words) => {
  const rig = await standIn();
  const first = await rig.agent();
  rig.launch('t', 'echo $$; exec sleep 600');
  const [pid] = await rig.pidsOf('t');
  await first.kill('SIGKILL');

  const { greeting } = rig;
  rig.greeting = { ...greeting, ...change };
  rig.withGreeting = { kill: ['t'] };
  const agent = rig.cli(...rig.flags());
  await until(() => rig.hellos.length >= 4 && agent.output);
  expect(agent.output.trim().split('\n')).toEqual([expect.stringContaining(words)]);
  expect(alive(pid)).toBe(true);

  rig.greeting = greeting;
  expect((await rig.ending('t')).state).toBe('TASK_KILLED');
});

test('an unreachable server gets one line, and the next server is tried', async () => {
  const [dead, rig] = [await standIn(), await standIn()];
  dead.down = rig.down = true;
  const agent = rig.cli(...rig.flags(), '--server', `${dead.url},${rig.url}`);
  await until(() => dead.tries >= 3);
  rig.down = false;
  await until(() => agent.output.includes('Connected'));

  expect(agent.output.trim().split('\n')).toEqual([
    expect.stringContaining(`Cannot reach the server at ${dead.url}`),
    expect.stringContaining(`Cannot reach the server at ${rig.url}`),
    ...rig.hellos[0].host.notes,
    expect.stringContaining(`Connected to ${rig.url}`),
  ]);
});

test('a server that falls silent, or talks nonsense, is dialled again', async () => {
  const rig = await standIn();
  const { greeting } = rig;
  rig.greeting = { ...greeting, heartbeatMs: 50 };
  rig.silent = true;
  const agent = await rig.agent();
  rig.greeting = greeting;
  await until(() => rig.hellos.length >= 2 && agent.output.includes('it fell silent'));

  const greeted = rig.hellos.length;
  rig.send({ launch: 7 });
  await until(() => rig.hellos.length > greeted);
  expect(agent.child.exitCode).toBeNull();
});

test('what a later server adds is ignored, whatever version it names', async () => {
  const rig = await standIn();
  rig.greeting = { ...rig.greeting, protocol: 99, novelty: true };
  await rig.agent();
  rig.send({ type: 'novelty' });
  rig.send({ novelty: true });
  await rig.caughtUp();
  expect(rig.hellos).toHaveLength(1);
});

async function simulated(rig, hosts) {
  const file = join(rig.dir, 'hosts.json');
  writeFileSync(file, JSON.stringify(hosts));
  const agent = rig.cli('--simulate', file, '--server', rig.url, '--token-file', rig.tokenFile);
  await until(() => agent.output);
  return agent;
}

const pretendHosts = (count) =>
  Array.from({ length: count }, (_, i) => ({
    name: `h${i}`,
    resources: { cpu: 32, ram: '128GiB', disk: '1TiB' },
    attributes: { rack: 'a' },
  }));

test('simulated hosts connect, and come back as the same hosts', async () => {
  const rig = await standIn();
  const agent = await simulated(rig, pretendHosts(150));
  expect(agent.output).toBe(`All 150 simulated hosts are connected to ${rig.url}.\n`);
  expect(rig.hellos.find(({ host }) => host.name === 'h7').host).toMatchObject({
    attributes: { host: ['h7'], rack: ['a'] },
    resources: { cpu: 32_000, ram: 131_072 },
  });
  const credentials = new Map(rig.credentials);
  expect(new Set(credentials.values()).size).toBe(150);

  await agent.kill('SIGKILL');
  await simulated(rig, pretendHosts(150));
  expect(rig.credentials).toEqual(credentials);
});

test('simulated tasks act out sleep and exit, and survive a reconnection', async () => {
  const rig = await standIn();
  await simulated(rig, pretendHosts(2));
  rig.send(launchOf(['a', 'b'], 'serve', { ports: ['http'] }, { ports: [20_001] }));
  rig.launch('nap', 'sleep 0.05');
  rig.launch('bad', 'exit 3');
  rig.send({ kill: ['b'] });

  expect((await rig.ending('nap')).state).toBe('TASK_FINISHED');
  expect(await rig.ending('bad')).toMatchObject({ state: 'TASK_FAILED', exitCode: 3 });
  await rig.ending('b');
  expect(rig.statesOf('b')).toEqual(['TASK_STARTING', 'TASK_RUNNING', 'TASK_KILLED']);
  expect((await rig.stream({ taskId: 'a' })).opening.message).toContain('simulated');

  rig.hangUp();
  const again = await until(() => rig.hellos.slice(2).find(({ host }) => host.name === 'h1'));
  expect(again.tasks).toMatchObject([{ taskId: 'a', ports: [20_001] }]);
});

test('mistakes in the hosts file are named', async () => {
  const rig = await standIn();
  const agent = await simulated(rig, [...pretendHosts(1), ...pretendHosts(1)]);
  expect(await agent.exited).toBe(1);
  expect(agent.output).toContain('two hosts are called h0');
});
