/** What is SQLite's own. database.test.ts has the rest. */
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { killNow, printed, workspace } from '../../../test/support/cluster.ts';
import { change, lead, smallDisk } from '../../../test/support/databases.ts';
import { directoryWith } from '../../../test/support/files.ts';
import { connect } from './sqlite-engine.ts';

const open = (dataDir) => lead({ dataDir, url: undefined });

test.for([
  ['no database', () => Buffer.from('Not a database. '.repeat(100)), 'not a database'],
  ['cut short', (whole) => whole.subarray(0, whole.length / 2), 'malformed'],
  ['cut to nothing', () => Buffer.alloc(0), 'empty'],
  ['overwritten in the middle', (whole) => whole.fill(7, 200_000, 220_000), 'malformed'],
])('a file that is %s is named, and left as it is', async ([, damage, cause]) => {
  const dir = directoryWith();
  const path = join(dir, 'boreal.db');
  const database = await open(dir);
  await database.commit([
    change(
      'tasks',
      Array.from({ length: 20_000 }, (_, i) => i + 1),
    ),
  ]);
  await database.close();
  const damaged = damage(readFileSync(path));
  writeFileSync(path, damaged);

  await expect(open(dir)).rejects.toThrow(
    new RegExp(
      `^Cannot open .*boreal.db: .*${String(cause)}; check the file, .*"boreal backup restore".$`,
    ),
  );
  expect(readFileSync(path).equals(damaged)).toBe(true);
});

test('a first start on a full disk says so, and the next works once there is room', async (context) => {
  const dir = smallDisk(context, 1);
  writeFileSync(join(dir, 'filler'), Buffer.alloc(2 ** 20));
  await expect(open(dir)).rejects.toThrow('check that the disk has room');

  rmSync(join(dir, 'filler'));
  await (await open(dir)).commit([change('jobs', [1])]);
});

test("another program's database is left as it is", async () => {
  const dir = directoryWith();
  const path = join(dir, 'boreal.db');
  const connection = connect(path);
  connection.exec('CREATE TABLE jobs (title)');
  connection.close();
  const before = readFileSync(path);

  await expect(open(dir)).rejects.toThrow("it is another program's database");
  expect(readFileSync(path).equals(before)).toBe(true);
});

test('kill -9 amid commits frees the lock, loses none that was confirmed and tears none', async () => {
  const { dir, spawnProgram } = workspace();
  const writer = `
    import { writeSync } from 'node:fs';
    import { openSqliteFile } from './src/server/storage/sqlite-file.ts';
    const file = openSqliteFile(process.argv[1]);
    const keys = Array.from({ length: 500 }, (_, i) => i + 1);
    for (let n = 1; ; n++) {
      const put = { keys, data: keys.map(() => String(n)) };
      file.commit(['jobs', 'tasks'].map((table) => ({ table, put, deleted: [] })));
      writeSync(1, n + '\\n');
    }`;
  const run = spawnProgram(process.execPath, [
    '--import=tsx',
    '--input-type=module',
    '-e',
    writer,
    dir,
  ]);
  await printed(run, /^20$/m);
  await expect(open(dir)).rejects.toThrow('Another Boreal server');
  await killNow(run);

  const reader = connect(join(dir, 'boreal.db'));
  expect(reader.prepare('PRAGMA journal_mode').get()).toMatchObject({ journal_mode: 'wal' });
  reader.close();
  const confirmed = Number(run.stdout.trim().split('\n').at(-1));
  const database = await open(dir);
  const rows = [
    ...(await database.read('jobs', 0)).data,
    ...(await database.read('tasks', 0)).data,
  ];
  expect(rows).toEqual(Array(1000).fill(rows[0]));
  expect([confirmed, confirmed + 1]).toContain(Number(rows[0]));
});
