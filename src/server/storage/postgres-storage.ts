import { MINUTE } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';
import { TABLE_NAMES } from '../../store/database.ts';
import { BackupFileError } from './backup-file.ts';
import { MIGRATIONS, versionAfter } from './migrations.ts';
import { nameOf, PostgresSession, postgresRefusal, type Query } from './postgres-session.ts';
import {
  addTerm,
  clusterRow,
  lockCluster,
  readRows,
  readTerms,
  writeRows,
} from './postgres-tables.ts';
import { piecesFrom, type Snapshot, type Storage } from './snapshot.ts';

const TIMEOUT_MS = MINUTE;

/** Inside a transaction in which nothing else can change. */
async function snapshotOf(query: Query): Promise<Snapshot | undefined> {
  const cluster = await clusterRow(query);
  if (!cluster || cluster.epoch === 0) return undefined;
  const tables = await query<{ tablename: string }>(
    "SELECT tablename FROM pg_tables WHERE schemaname = 'boreal'",
  );
  const present = tables.map(({ tablename }) => tablename);
  return {
    pieces: piecesFrom(cluster.version, present, (table, key) => readRows(query, table, key)),
    cluster: cluster.id,
    terms: await readTerms(query),
  };
}

async function overwrite(query: Query, snapshot: Snapshot): Promise<void> {
  // TRUNCATE would also empty a snapshot that someone is reading.
  for (const table of ['terms', ...TABLE_NAMES]) await query(`DELETE FROM boreal.${table}`);
  await query("UPDATE boreal.cluster SET id = $1, version = $2, epoch = $3, lease = '0'", [
    snapshot.cluster,
    versionAfter(MIGRATIONS),
    snapshot.terms.at(-1)?.epoch,
  ]);
  for (const term of snapshot.terms) await addTerm(query, term);
  for await (const { table, rows } of snapshot.pieces()) {
    await writeRows(query, [{ table, put: rows, deleted: [] }]);
  }
}

export function postgresStorage(url: string): Storage {
  async function transaction<T>(work: (query: Query) => Promise<T>, mode?: string): Promise<T> {
    const session = new PostgresSession(url, TIMEOUT_MS);
    try {
      return await session.transaction(work, mode);
    } catch (error) {
      throw error instanceof BackupFileError ? error : postgresRefusal(url, error);
    } finally {
      await session.close();
    }
  }

  return {
    name: nameOf(url),
    withSnapshot: (use) =>
      transaction(
        async (query) => use(await snapshotOf(query)),
        'ISOLATION LEVEL REPEATABLE READ READ ONLY',
      ),
    replace: (next) =>
      transaction(async (query) => {
        const { isLed, url: leader } = await lockCluster(query, versionAfter(MIGRATIONS));
        if (isLed) throw new Refusal('conflict', `${leader} is leading; stop every server first`);
        await overwrite(query, await next(await snapshotOf(query)));
      }),
  };
}
