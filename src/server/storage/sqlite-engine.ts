import { existsSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { makePrivate } from '../../files/directories.ts';

type Value = string | number | null;

/** The part of `node:sqlite` that Boreal uses. */
export interface Statement {
  run(...values: Value[]): unknown;
  get(...values: Value[]): unknown;
  all(...values: Value[]): unknown[];
}

export interface Connection {
  exec(sql: string): void;
  prepare(sql: string): Statement;
  close(): void;
}

interface Engine {
  readonly DatabaseSync: new (path: string) => Connection;
}

const require = createRequire(import.meta.url);

/** Node's own SQLite where there is one; on Node 20, a package with the same interface. */
export function connect(path: string): Connection {
  const builtIn = process.getBuiltinModule('node:sqlite') as Engine | undefined;
  const { DatabaseSync } = builtIn ?? (require('@photostructure/sqlite') as Engine);
  // SQLite would make the file readable by all. It gives the files beside it the same mode.
  if (!existsSync(path)) writeFileSync(path, '', { mode: 0o600, flag: 'a' });
  for (const suffix of ['', '-wal', '-shm', '-journal']) makePrivate(path + suffix);
  return new DatabaseSync(path);
}

/** Runs `work` as one transaction, holding the write lock from the start. */
export function inTransaction<T>(connection: Connection, work: () => T): T {
  connection.exec('BEGIN IMMEDIATE');
  try {
    const result = work();
    connection.exec('COMMIT');
    return result;
  } catch (error) {
    rollBack(connection);
    throw error;
  }
}

export function rollBack(connection: Connection): void {
  try {
    connection.exec('ROLLBACK');
  } catch {
    // There is no transaction: after a full disk or an I/O error SQLite has already ended it.
  }
}
