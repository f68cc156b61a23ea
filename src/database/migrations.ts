/** The form of stored rows has a version, which is the same in SQLite, PostgreSQL and backups. */
import { Refusal } from '../model/errors.ts';
import type { Rows, TableName } from '../store/database.ts';

/** Takes a row from one version to the next. */
export type Migration = (table: TableName, data: string) => string;

/**
 * Version 2 adds the tables `roles`, `counters`, `receipts` and `grants`. Stored cron jobs keep
 * what was the default of `onCollision`.
 */
const toVersion2: Migration = (table, data) =>
  table === 'jobs' || table === 'versions' ? withOldCollisionDefault(data) : data;

function withOldCollisionDefault(data: string): string {
  const row = JSON.parse(data) as { policy: { schedule?: string; onCollision?: string } };
  if (row.policy.schedule === undefined || row.policy.onCollision !== undefined) return data;
  return JSON.stringify({ ...row, policy: { ...row.policy, onCollision: 'kill-existing' } });
}

/**
 * Only ever add to the end. Tables are made as they are needed, but a new one still gets an entry,
 * so that an older release refuses what it would half read.
 */
export const MIGRATIONS: readonly Migration[] = [toVersion2];

export const versionAfter = (migrations: readonly Migration[]): number => migrations.length + 1;

export type Upgrade = (table: TableName, rows: Rows) => Rows;

/** What brings rows of this version up to date; nothing if they are. Refuses a newer version. */
export function upgradeFrom(version: number, migrations = MIGRATIONS): Upgrade | undefined {
  const known = versionAfter(migrations);
  if (version > known) {
    throw new Refusal(
      'version-mismatch',
      `it was written by a newer Boreal (schema ${version}; this one knows ${known}); upgrade Boreal`,
    );
  }
  const due = migrations.slice(version - 1);
  if (due.length === 0) return undefined;
  return (table, { keys, data }) => ({
    keys,
    data: data.map((row) => due.reduce((text, migrate) => migrate(table, text), row)),
  });
}
