/** Empty databases of both kinds. Each test file that needs PostgreSQL starts one of its own. */
import { execFileSync, spawnSync } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { afterAll, onTestFinished, type TestContext } from 'vitest';
import { postgresElection } from '../../src/server/storage/postgres.ts';
import { openSqlite } from '../../src/server/storage/sqlite.ts';
import type { Location } from '../../src/server/storage/storage.ts';
import type { Database, TableChanges, TableName } from '../../src/store/database.ts';
import { directoryWith } from './files.ts';
import { POSTGRES_BIN, Postgres } from './postgres.ts';

export const KINDS = ['SQLite', 'PostgreSQL'] as const;

let started: Promise<Postgres> | undefined;
afterAll(async () => (await started)?.close());

export function postgres({ skip }: Partial<TestContext> = {}): Promise<Postgres> {
  if (!process.env.CI) skip?.(!POSTGRES_BIN, "needs PostgreSQL: Debian's package postgresql");
  return (started ??= (async () => {
    const server = new Postgres();
    await server.start();
    return server;
  })());
}

export async function emptyDatabase(
  kind: (typeof KINDS)[number],
  context?: TestContext,
): Promise<Location> {
  const url = kind === 'PostgreSQL' ? await (await postgres(context)).createDatabase() : undefined;
  return { dataDir: directoryWith(), url };
}

export const builtWorker = (name: string): URL => pathToFileURL(`dist/${name}-worker.js`);

/** A term, through the built worker thread. */
export async function lead({ dataDir, url }: Location) {
  let database: Database;
  if (url) {
    const election = postgresElection({ url, leaseMs: 30_000 }, builtWorker('postgres'));
    onTestFinished(() => election.close());
    const ballot = await election.stand('http://test');
    if (!('won' in ballot)) throw new Error(`${ballot.leader?.url} leads`);
    database = ballot.won;
  } else database = await openSqlite(dataDir, builtWorker('sqlite'));
  onTestFinished(() => database.close());
  const commit = (changes: TableChanges[]) =>
    new Promise<void>((resolve, reject) =>
      database.commit(changes, (error) => (error ? reject(error) : resolve())),
    );
  return { ...database, commit };
}

export const change = (
  table: TableName,
  keys: number[],
  deleted: number[] = [],
  data = keys.map((key) => `{"n":${key}}`),
): TableChanges => ({ table, put: { keys, data }, deleted });

/** A file system of its own, which a test may fill. */
export function smallDisk({ skip }: TestContext, mib: number): string {
  const dir = directoryWith();
  const mount = spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${mib}m,mode=0755`, 'tmpfs', dir]);
  if (!process.env.CI) skip(mount.status !== 0, 'needs root, to mount a small file system');
  if (mount.status !== 0) throw new Error(`Cannot mount a tmpfs: ${String(mount.stderr)}`);
  onTestFinished(() => void execFileSync('umount', ['--lazy', dir]));
  return dir;
}
