/** Chooses the database. */
import { existsSync } from 'node:fs';
import { z } from 'zod';
import { messageOf, Refusal } from '../model/errors.ts';
import type { Database, Election } from '../store/database.ts';
import { postgresElection } from './storage/postgres.ts';
import { parsePostgresUrl } from './storage/postgres-url.ts';
import { openSqlite } from './storage/sqlite.ts';
import { sqlitePath } from './storage/sqlite-file.ts';
import type { Location } from './storage/storage.ts';

export const databaseUrl = z.string().superRefine((url, context) => {
  try {
    parsePostgresUrl(url);
  } catch (error) {
    context.addIssue(messageOf(error));
  }
});

export const workerFile = (name: string): URL => new URL(`${name}-worker.js`, import.meta.url);

/**
 * Refuses a leftover SQLite file beside PostgreSQL. One start without `--database` would lead from
 * that stale copy, with its old tokens.
 */
function refuseBesideSqlite(dataDir: string): void {
  const path = sqlitePath(dataDir);
  if (!existsSync(path)) return;
  throw new Refusal(
    'conflict',
    `--database names PostgreSQL, but there is also ${path}; ` +
      'once its backup is restored on PostgreSQL, move boreal.db* out of the data directory.',
  );
}

/** With SQLite, the server that can lock the file is the leader. */
export async function openElection({ dataDir, url }: Location, leaseMs: number): Promise<Election> {
  if (url) {
    refuseBesideSqlite(dataDir);
    return postgresElection({ url, leaseMs }, workerFile('postgres'));
  }
  const open = (): Promise<Database> => openSqlite(dataDir, workerFile('sqlite'));
  let won = await open();
  let terms = 0;
  return {
    // A term closes its database, and only a restore is followed by another.
    stand: async () => ({ won: terms++ === 0 ? won : (won = await open()) }),
    close: () => won.close(),
  };
}
