/** No other user can read or replace what Boreal writes, whatever the umask and the directory. */
import {
  chmodSync,
  copyFileSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from 'node:fs';
import { join, relative } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { BorealClient } from '../../src/index.ts';
import { filesHolding } from '../support/access.ts';
import { eventually, printed, workspace } from '../support/cluster.ts';

const OLD_DATABASE = 'test/promises/frozen/0.1.0/boreal.db';

/** What a user who is neither the owner nor in the group could read or write, knowing the path. */
function openToOthers(root: string, path = root): string[] {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats || stats.isSymbolicLink()) return [];
  const own = stats.mode & (stats.isDirectory() ? 0o2 : 0o6) ? [relative(root, path)] : [];
  if (!stats.isDirectory() || !(stats.mode & 0o1)) return own;
  return [...own, ...readdirSync(path).flatMap((name) => openToOthers(root, join(path, name)))];
}

/** `made` gives a directory as `mkdir` would under the umask 0, which the commands inherit. */
function carelessly() {
  const before = process.umask(0);
  onTestFinished(() => void process.umask(before));
  const space = workspace();
  function made(...parts: string[]): string {
    const path = join(space.dir, ...parts);
    mkdirSync(path, { recursive: true });
    return path;
  }
  return { ...space, made };
}

test('boreal dev, its server, agent and tasks, a backup and a restore', async () => {
  const { start, boreal, made, agentDirs, env } = carelessly();
  const dataDir = made('dev');
  made('dev', 'server', 'backups');
  chmodSync(join(dataDir, 'server', 'backups'), 0o755);
  agentDirs.add(made('dev', 'agent'));
  const dev = start('dev', '--listen', '127.0.0.1:0', '--data-dir', dataDir);
  await printed(dev, /Open the console/);
  const { url, token } = JSON.parse(readFileSync(env.BOREAL_DEV_FILE, 'utf8'));
  const client = new BorealClient({ address: url, token });
  await client.setSecret('www', 'key', 'private');
  const { job } = await client.putJob({
    role: 'www',
    name: 'web',
    command: 'echo private | tee file; exec sleep 600',
    secrets: [{ name: 'key', file: 'key' }],
    healthCheck: { command: 'test -s file', interval: '100ms' },
  });
  await eventually(async () => expect((await client.status(job)).state).toBe('running'));

  const [backup, restored] = [join(made('out'), 'backup.gz'), made('restored')];
  expect((await boreal('backup', 'create', '--output', backup)).code).toBe(0);
  expect((await boreal('backup', 'restore', backup, '--data-dir', restored, '--yes')).code).toBe(0);

  expect(filesHolding(dataDir, 'echo private').length).toBeGreaterThan(1);
  // The host's own public files, with the task's user added.
  const open = openToOthers(dataDir).filter((path) => !/\/(passwd|group)$/.test(path));
  expect(open).toEqual([]);
  expect([backup, restored, env.BOREAL_DEV_FILE].flatMap((path) => openToOthers(path))).toEqual([]);
});

test('a server closes what an earlier release or an operator left open', async () => {
  const { start, made } = carelessly();
  const dataDir = made('server');
  copyFileSync(OLD_DATABASE, join(dataDir, 'boreal.db'));
  chmodSync(join(dataDir, 'boreal.db'), 0o644);
  for (const name of ['boreal.db-wal', 'boreal.db-shm', 'server.lock']) {
    writeFileSync(join(dataDir, name), '');
  }
  writeFileSync(join(dataDir, 'admin.token'), 'one-that-the-operator-chose');
  writeFileSync(join(dataDir, 'secrets.key'), Buffer.alloc(32, 'fixture').toString('base64'));
  const flags = ['--data-dir', dataDir, '--listen', '127.0.0.1:0', '--tls', '--json'];
  await printed(start('server', ...flags), /"url"/);
  expect(openToOthers(dataDir)).toEqual([]);
});
