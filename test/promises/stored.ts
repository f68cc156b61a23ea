/** A data directory's rows, as the scheduler loads them. */
import { openSqlite } from '../../src/server/storage/sqlite.ts';
import { systemClock } from '../../src/server/system-clock.ts';
import { TABLE_NAMES } from '../../src/store/database.ts';
import { Store } from '../../src/store/store.ts';
import { builtWorker } from '../support/databases.ts';
import type { Rows } from './rows.ts';

export async function loadedRows(dataDir: string): Promise<Rows> {
  const database = await openSqlite(dataDir, builtWorker('sqlite'));
  try {
    const store = new Store(database, systemClock, {});
    await store.load();
    const rows = TABLE_NAMES.map((name) => [name, store.tables[name].all()]);
    return JSON.parse(JSON.stringify(Object.fromEntries(rows)));
  } finally {
    await database.close();
  }
}
