import { existsSync } from 'node:fs';
import { makeDataDirectory } from '../../files/directories.ts';
import { Refusal } from '../../model/errors.ts';
import { TABLE_NAMES } from '../../store/database.ts';
import { BackupFileError } from './backup-file.ts';
import { MIGRATIONS, versionAfter } from './migrations.ts';
import { piecesFrom, type Snapshot, type Storage } from './snapshot.ts';
import { type Connection, connect, rollBack } from './sqlite-engine.ts';
import {
  connectForWriting,
  lock,
  refuseIfEmpty,
  sqlitePath,
  sqliteRefusal,
} from './sqlite-file.ts';
import { SqliteTables } from './sqlite-tables.ts';

/** Inside a transaction. */
function snapshotOf(tables: SqliteTables): Snapshot | undefined {
  const version = tables.version();
  if (version === undefined) return undefined;
  const pieces = piecesFrom(version, tables.names(), (table, key) => tables.read(table, key));
  return { pieces, cluster: tables.cluster()!, terms: tables.terms() };
}

async function overwrite(connection: Connection, snapshot: Snapshot): Promise<void> {
  const tables = new SqliteTables(connection);
  tables.create(versionAfter(MIGRATIONS));
  for (const table of ['terms', ...TABLE_NAMES]) connection.exec(`DELETE FROM ${table}`);
  tables.setCluster(snapshot.cluster);
  for (const term of snapshot.terms) tables.addTerm(term);
  for await (const { table, rows } of snapshot.pieces()) tables.put(table, rows);
}

export function sqliteStorage(dataDir: string): Storage {
  const path = sqlitePath(dataDir);

  /** Takes back whatever `work` has not committed. */
  async function using<T>(
    action: string,
    open: () => Connection,
    work: (connection: Connection) => Promise<T>,
  ): Promise<T> {
    let connection: Connection | undefined;
    try {
      return await work((connection = open()));
    } catch (error) {
      throw error instanceof BackupFileError ? error : sqliteRefusal(action, path, error);
    } finally {
      // A connection that is closed keeps its locks until its statements have been collected.
      if (connection) rollBack(connection);
      connection?.close();
    }
  }

  function connectForReading(): Connection {
    refuseIfEmpty(path);
    return connect(path);
  }

  return {
    name: path,
    withSnapshot(use) {
      if (!existsSync(path)) return use(undefined);
      return using('read', connectForReading, (connection) => {
        connection.exec('PRAGMA busy_timeout = 1000; BEGIN');
        return use(snapshotOf(new SqliteTables(connection)));
      });
    },
    async replace(next) {
      let held: Connection | undefined;
      const open = (): Connection => {
        makeDataDirectory(dataDir);
        held = lock(dataDir);
        if (held) return connectForWriting(path);
        throw new Refusal('conflict', 'a server is using it; stop that first');
      };
      await using('restore', open, async (connection) => {
        connection.exec('BEGIN IMMEDIATE');
        await overwrite(connection, await next(snapshotOf(new SqliteTables(connection))));
        connection.exec('COMMIT');
      }).finally(() => held?.close());
    },
  };
}
