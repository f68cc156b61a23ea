/** An agent that has lost its data stops what it had started, and nothing else. */
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { membersDir, pidsIn } from '../../src/host/runtime/cgroups.ts';
import { filesOf } from '../../src/host/runtime/files.ts';
import { readProc } from '../../src/host/runtime/processes.ts';
import { alive, HOLD, standIn, until } from '../support/agent-harness.ts';
import { eventually, isAlive, killNow, printed, startCluster } from '../support/cluster.ts';
import { CAN_RUN_IMAGES, NEEDS, startRegistry } from '../support/registry.ts';
import { startWorkbench } from '../support/workbench.ts';

const wipe = (path: string) => rmSync(path, { recursive: true, force: true });
const WITH_DAEMON = 'cd /; setsid sleep 600 & echo $!; echo $$; exec sleep 600';

/** Should the test fail, nothing else would. */
function endAfterTest(pids: number[]) {
  onTestFinished(() => pids.filter(alive).forEach((pid) => process.kill(pid, 'SIGKILL')));
}

async function hostOf(cluster: string, user = 'root', ...flags: string[]) {
  const rig = await standIn(user);
  rig.greeting = { ...rig.greeting, cluster };
  const agent = await rig.agent(...flags);
  rig.launch('t', WITH_DAEMON);
  const pids = await rig.pidsOf('t', 2);
  endAfterTest(pids);
  await agent.kill('SIGKILL');
  return Object.assign(rig, { pids });
}

test('after a wipe and host remove, an atMostOne job never has two copies', async () => {
  const { client, tasks, agent, dir, url, boreal, startAgent, startAgentVia } =
    await startCluster();
  const copyOn = (host: string, status = 'RUNNING') =>
    eventually(async () => {
      const task = (await tasks()).find((each) => each.status === status && each.host === host);
      for await (const chunk of client.logs(task.id)) return Number(String(Buffer.from(chunk)));
      throw new Error('it has printed nothing');
    });
  await client.putJob({
    role: 'db',
    name: 'main',
    atMostOne: true,
    command: 'echo $$; exec sleep 600',
  });
  const first = await copyOn('h1');
  endAfterTest([first]);
  await killNow(agent);
  wipe(join(dir, 'h1'));

  const refused = startAgentVia(url, 'h1');
  await printed(refused, /boreal host remove h1/);
  expect(isAlive(first)).toBe(false);
  expect(refused.stdout + refused.stderr).toContain('Stopping a task that this host had started');
  await refused.ended;
  expect(await boreal('host', 'remove', 'h1')).toMatchObject({ code: 0 });
  await startAgent('h1');
  expect(await copyOn('h1')).not.toBe(first);
});

test.for([
  { what: 'all of it', user: 'root', lost: '', flags: [] },
  { what: 'the journal', user: 'root', lost: 'tasks.jsonl', flags: ['--no-cgroups'] },
  { what: 'the files', user: 'ordinary', lost: 'tasks', flags: [] },
])(
  'with $what gone, the tasks are stopped before the agent connects',
  async ({ user, lost, flags }) => {
    const rig = await hostOf(randomUUID(), user, ...flags);
    wipe(join(rig.dataDir, lost));
    await rig.agent(...flags);
    expect(rig.pids.filter(alive)).toEqual([]);
  },
);

test('other clusters’ and other agents’ tasks, and a shell in a sandbox, are left alone', async () => {
  const cluster = randomUUID();
  const [own, foreign, neighbour] = await Promise.all(
    [cluster, randomUUID(), cluster].map((each) => hostOf(each)),
  );
  const shell = spawn('sleep', ['600'], { cwd: own.filesOf('t').sandbox });
  onTestFinished(() => void shell.kill());
  for (const { dataDir } of [own, foreign]) wipe(dataDir);
  await own.agent();
  own.launch('next', 'true');
  await own.ending('next');

  expect(own.pids.filter(alive)).toEqual([]);
  expect([...foreign.pids, ...neighbour.pids, shell.pid].filter((pid) => !alive(pid))).toEqual([]);
  expect(await foreign.cli('reset', '--data-dir', foreign.dataDir).exited).toBe(0);
  expect(foreign.pids.filter(alive)).toEqual([]);
});

test('a directory that was moved aside loses its tasks before the host starts another', async () => {
  const rig = await standIn();
  rig.greeting = { ...rig.greeting, cluster: randomUUID() };
  const agent = await rig.agent();
  const slow = `trap 'sleep 0.5; exit' TERM; echo $BOREAL_SECRETS >&2; echo $$; ${HOLD}`;
  rig.launch('old', slow, { secrets: [{ name: 'key', file: 'key' }] }, {}, [['key', 'c2VzYW1l']]);
  const [pid] = await rig.pidsOf('old');
  const secrets = await until(() => rig.logOf('old', 0, 'stderr').trim());
  endAfterTest([pid]);
  await agent.kill('SIGKILL');
  renameSync(rig.dataDir, `${rig.dataDir}.old`);

  await rig.agent();
  rig.launch('new', `grep -qs '^State:.[^Z]' /proc/${pid}/status && echo two || echo one`);
  await rig.ending('new');
  expect([rig.stdoutOf('new'), existsSync(secrets)]).toEqual(['one\n', false]);
});

test('a directory that was moved, with the agent following it, keeps its tasks', async () => {
  const rig = await hostOf(randomUUID());
  const moved = `${rig.dataDir}.new`;
  renameSync(rig.dataDir, moved);
  const agent = await rig.agent('--data-dir', moved);
  await rig.caughtUp();
  expect([rig.pids.filter(alive), agent.output]).toEqual([
    rig.pids,
    expect.not.stringContaining('Stopping'),
  ]);
  rig.send({ kill: ['t'] });
  await rig.ending('t');
});

test('an orphaned container goes, with its cgroup', async ({ skip }) => {
  skip(!CAN_RUN_IMAGES && !process.env.CI, NEEDS);
  const registry = await startRegistry();
  const agentArgs = ['--insecure-registry', registry.address];
  const { running, agent, agentDir, url, startAgentVia } = await startWorkbench({ agentArgs });
  const { name: image } = await registry.push('web');
  const { id } = await running('web', { image, command: 'sleep 600; :' });
  const { cgroup } = JSON.parse(readFileSync(filesOf(join(agentDir, 'tasks'), id).context, 'utf8'));
  const pids = await eventually(() => {
    const all = pidsIn(membersDir(cgroup));
    expect(all.map((pid) => readProc(pid, 'cmdline'))).toContain('sleep\u0000600\0');
    return all;
  });
  endAfterTest(pids);
  await killNow(agent);
  wipe(agentDir);

  await startAgentVia(url, 'h1').ended;
  expect(existsSync(cgroup.dirs.memory)).toBe(false);
  // Its first process leaves the cgroup as it dies, and then waits for the others to be collected.
  await until(() => !pids.some(alive));
});
