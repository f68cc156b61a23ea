import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { filesOf } from '../runtime/files.ts';
import { Warnings } from './warnings.ts';
import { makeRoom } from './collector.ts';
import { HostTasks } from './host-tasks.ts';
import { Journal } from './journal.ts';
import { Outbox } from './outbox.ts';

function scratch() {
  const tasksDir = mkdtempSync(join(tmpdir(), 'boreal-journal-'));
  onTestFinished(() => rmSync(tasksDir, { recursive: true }));
  const path = join(tasksDir, 'tasks.jsonl');
  const parts = {
    hostName: 'h',
    tasksDir,
    warnings: new Warnings((line) => expect.fail(line)),
    maxEnded: 2,
  };
  const load = () => new HostTasks({ ...parts, journal: new Journal(path), outbox: new Outbox() });
  return { tasksDir, path, load };
}

test('the oldest ended task is forgotten with its files, but never one that is unreported', async () => {
  const { tasksDir, path, load } = scratch();
  const statuses = [{ taskId: 'unreported', state: 'TASK_FAILED' }];
  new Journal(path).put({ taskId: 'unreported', statuses, settled: false });
  mkdirSync(filesOf(tasksDir, 'a').root);
  for (const taskId of ['a', 'b', 'c']) load().bar({ taskId, state: 'TASK_KILLED' });

  expect([...new Journal(path).records.keys()]).toEqual(['unreported', 'b', 'c']);
  await expect.poll(() => existsSync(filesOf(tasksDir, 'a').root), { timeout: 30_000 }).toBe(false);
});

test("one role's many tasks do not cost another its logs", () => {
  const { path, load } = scratch();
  const journal = new Journal(path);
  for (const [atMs, role] of ['db', 'www', 'www'].entries()) {
    journal.put({ taskId: `${role}-${atMs}`, role, statuses: [{ atMs }], settled: true });
  }
  load().bar({ taskId: 'www-2', state: 'TASK_KILLED' });
  expect([...new Journal(path).records.keys()]).toContain('db-0');
});

/** Ended tasks, oldest first, each with a log of so many KiB. Its role is its name without digits. */
function withLogs(sizes) {
  const { tasksDir, path, load } = scratch();
  const journal = new Journal(path);
  for (const [atMs, [taskId, kib]] of Object.entries(sizes).entries()) {
    journal.put({ taskId, role: taskId.replace(/\d/, ''), statuses: [{ atMs }], settled: true });
    const { root } = filesOf(tasksDir, taskId);
    mkdirSync(root);
    writeFileSync(join(root, 'stdout'), randomBytes(kib * 1024));
  }
  const left = () => Object.keys(sizes).filter((id) => existsSync(filesOf(tasksDir, id).root));
  return { tasks: load(), left };
}

test('a disk that is short takes the oldest files of the role that holds the most bytes', async () => {
  const { tasks, left } = withLogs({ db1: 100, db2: 100, db3: 100, www1: 900, www2: 200 });
  await makeRoom(tasks, async () => left().length > 4);
  expect(left()).toEqual(['db1', 'db2', 'db3', 'www2']);
  await makeRoom(tasks, async () => left().length > 3);
  expect(left()).toEqual(['db2', 'db3', 'www2']);
  await makeRoom(tasks, async () => true);
  expect(left()).toEqual([]);
});

test("while the largest role's files are too recent to go, another's do not go in their place", async () => {
  const { tasks, left } = withLogs({ db1: 100, www1: 900 });
  await makeRoom(tasks, async ({ taskId }) => taskId !== 'www1');
  expect(left()).toEqual(['db1', 'www1']);
});

test('the journal does not grow with the number of changes', () => {
  const { path } = scratch();
  const journal = new Journal(path);
  for (let i = 1; i <= 25_000; i++) journal.put({ taskId: 't', statuses: [{ atMs: i }] });

  expect(readFileSync(path, 'utf8').split('\n').length).toBeLessThan(11_000);
  expect(new Journal(path).records.get('t').statuses).toEqual([{ atMs: 25_000 }]);
});

test('a journal from a newer version is refused', () => {
  const { path } = scratch();
  writeFileSync(path, '{"version":2}\n');
  expect(() => new Journal(path)).toThrow('from a newer Boreal');
});
