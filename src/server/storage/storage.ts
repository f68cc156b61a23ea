import { postgresStorage } from './postgres-storage.ts';
import type { Storage } from './snapshot.ts';
import { sqliteStorage } from './sqlite-storage.ts';

/** PostgreSQL if there is a URL, or else SQLite in the data directory. */
export interface Location {
  readonly dataDir: string;
  readonly url: string | undefined;
}

export function storageAt({ dataDir, url }: Location): Storage {
  return url ? postgresStorage(url) : sqliteStorage(dataDir);
}
