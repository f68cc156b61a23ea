/** Each role runs as a user of its own, with nothing set up on the host. */
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeEach, describe, expect, test } from 'vitest';
import { uidOf } from '../../src/model/role-ids.ts';
import { HOLD, IS_ROOT, sharedAgent, standIn, until } from '../support/agent-harness.ts';
import { eventually, startCluster } from '../support/cluster.ts';
import { directoryWith } from '../support/files.ts';

beforeEach(({ skip }) => skip(!IS_ROOT, 'needs root'));

const PASSWD = 'root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n';

test('one role cannot read or signal another', async () => {
  const rig = await standIn();
  await rig.agent();
  const secrets = [
    { name: 'key', file: 'key' },
    { name: 'key', env: 'KEY' },
  ];
  const victim = `echo $BOREAL_SECRETS >where; echo $$; ${HOLD}`;
  rig.launch('victim', victim, { role: 'shop', secrets }, { uid: uidOf(1) }, [['key', 'c2VzYW1l']]);
  const [pid] = await rig.pidsOf('victim');
  const where = join(rig.filesOf('victim').sandbox, 'where');
  const tries = [
    `cat ${readFileSync(where, 'utf8').trim()}/key`,
    `cat ${where}`,
    `cat /proc/${pid}/environ`,
    `cat /proc/${pid}/cmdline`,
    `kill -0 ${pid}`,
  ];
  const command = tries.map((each) => `${each} >/dev/null 2>&1 && echo yes || echo no`).join('; ');
  rig.launch('same', command, { role: 'shop' }, { uid: uidOf(1) });
  rig.launch('other', command, { role: 'blog' }, { uid: uidOf(2) });
  await Promise.all([rig.ending('same'), rig.ending('other')]);
  expect([rig.stdoutOf('same'), rig.stdoutOf('other')]).toEqual([
    'yes\n'.repeat(tries.length),
    'no\n'.repeat(tries.length),
  ]);
});

test('a role has the same id on every host, and another role another', async () => {
  const { client, tasks, startAgent } = await startCluster();
  await startAgent('h2');
  for (const role of ['shop', 'blog']) {
    const spread = { instances: 2, constraints: { host: { limit: 1 } } };
    await client.putJob({ role, name: 'web', command: 'id -u; exec sleep 600', ...spread });
  }
  await eventually(async () => {
    const seen = (await tasks()).map(
      async ({ id, job, host }) => `${job} ${host} ${await text(client.logs(id))}`,
    );
    expect((await Promise.all(seen)).sort()).toEqual([
      ...['h1', 'h2'].map((host) => `blog/devel/web ${host} ${uidOf(2)}\n`),
      ...['h1', 'h2'].map((host) => `shop/devel/web ${host} ${uidOf(1)}\n`),
    ]);
  });
});

const LOOKUPS = {
  whoami: 'whoami',
  python3: `python3 -c 'import getpass, os, pwd; os.environ.clear(); print(getpass.getuser())'`,
  ssh: `ssh -G example 2>/dev/null | sed -n 's/^user //p'`,
  node: `node -p 'os.userInfo().username'`,
};

describe.skipIf(!IS_ROOT)('a role’s user, which the host does not have,', () => {
  const rig = sharedAgent('root', '--task-path', process.env.PATH);

  test.for(Object.entries(LOOKUPS))('has a name for %s', async ([program, command], { skip }) => {
    const asNobody = { uid: 65_534, gid: 65_534, cwd: '/' };
    const isThere = spawnSync('/bin/sh', ['-c', command], asNobody).stdout.includes('nobody');
    skip(!isThere && !process.env.CI, `needs a ${program} that any user can run`);
    rig.launch(program, command, { role: 'shop' });
    await rig.ending(program);
    expect(rig.stdoutOf(program)).toBe('shop\n');
    expect(spawnSync('getent', ['passwd', String(uidOf(1))]).status).toBe(2);
  });
});

test('a task keeps its name when the host’s users change, even while the agent is down', async () => {
  const etc = directoryWith({ passwd: PASSWD, group: 'root:x:0:\n' });
  chmodSync(etc, 0o755);
  function addUser(name: string, uid: number) {
    const users = `${readFileSync(join(etc, 'passwd'), 'utf8')}${name}:x:${uid}:${uid}::/:\n`;
    writeFileSync(join(etc, 'passwd+'), users);
    renameSync(join(etc, 'passwd+'), join(etc, 'passwd'));
  }
  const rig = await standIn();
  rig.launcher = ['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /etc && exec "$@"', etc];
  const agent = await rig.agent();
  const knows = (uid) =>
    `until id -un ${uid} && whoami; do sleep 0.05; done >/dev/null 2>&1; whoami`;
  rig.launch('t', `id -gn; ${knows(4001)}; ${knows(4002)}`, { role: 'shop' });
  await until(() => existsSync(rig.filesOf('t').sandbox) && rig.stdoutOf('t') === 'shop\n');

  addUser('ann', 4001);
  await until(() => rig.stdoutOf('t') === 'shop\nshop\n');
  await agent.kill('SIGKILL');
  addUser('bob', 4002);
  await rig.agent();
  expect(await rig.ending('t')).toMatchObject({ state: 'TASK_FINISHED' });
  expect(readFileSync(join(etc, 'passwd'), 'utf8')).not.toContain('shop');
});

test('an agent that cannot mount still keeps roles apart, and says what they lack', async () => {
  const rig = await standIn();
  rig.launcher = ['setpriv', '--bounding-set=-sys_admin', '--'];
  const agent = await rig.agent();
  rig.launch('t', 'id -u');
  await rig.ending('t');
  expect(rig.stdoutOf('t')).toBe(`${uidOf(1)}\n`);
  expect(agent.output).toContain('CAP_SYS_ADMIN');
});

test('an agent with too few ids refuses to start, and names the way out', async () => {
  const rig = await standIn();
  rig.launcher = ['unshare', '--map-root-user'];
  const agent = rig.cli(...rig.flags());
  expect([await agent.exited, agent.output]).toEqual([1, expect.stringContaining('--task-user')]);
});

test('--task-user gives roles one user between them', async () => {
  const rig = await standIn();
  await rig.agent('--task-user', 'nobody');
  rig.launch('t', 'whoami');
  await rig.ending('t');
  expect(rig.stdoutOf('t')).toBe('nobody\n');
});
