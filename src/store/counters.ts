/**
 * Keeps ids and versions from being reused, which could make a request act on the wrong thing.
 * While the row with the highest number exists, it is the record. Once it is deleted, a counter is.
 */
import type { TableName } from './database.ts';
import type { Table } from './table.ts';

export interface Counter {
  readonly key: number;
  /** A table, one of the two floors below, or a deleted job or secret. */
  readonly name: string;
  readonly last: number;
}

/** The tables whose keys are shown as ids. */
export const NUMBERED_TABLES: readonly TableName[] = [
  'tasks',
  'updates',
  'runs',
  'tokens',
  'audit',
  'roles',
];

/** Every new version is above this, which is the highest that a restore may have undone. */
export const RESTORE_FLOOR = 'restored versions';
/**
 * Every first version is above this, the highest of the deleted names whose counters were dropped.
 */
const CREATION_FLOOR = 'forgotten versions';

export const MAX_COUNTERS = 10_000;
const FIXED_NAMES = [...NUMBERED_TABLES, RESTORE_FLOOR, CREATION_FLOOR];

export class Counters {
  readonly #table: Table<Counter>;
  readonly #byName = new Map<string, Counter>();

  constructor(table: Table<Counter>) {
    this.#table = table;
    table.index((before, after) => {
      if (before) this.#byName.delete(before.name);
      if (after) this.#byName.set(after.name, after);
    });
  }

  last(name: string): number {
    return this.#byName.get(name)?.last ?? 0;
  }

  raise(name: string, last: number): void {
    if (last <= this.last(name)) return;
    this.#table.put({ key: this.#byName.get(name)?.key ?? this.#table.nextKey, name, last });
  }

  /** For a job (`role/environment/name`) or a secret (`role/name`). `current` is 0 if it is new. */
  nextVersion(name: string, current: number): number {
    const before = current > 0 ? current : Math.max(this.last(name), this.last(CREATION_FLOOR));
    return Math.max(before, this.last(RESTORE_FLOOR)) + 1;
  }

  /** Remembers the last version of a job or a secret that is being deleted. */
  retire(name: string, version: number): void {
    this.raise(name, version);
    while (this.#table.size > MAX_COUNTERS) {
      const oldest = this.#table
        .take(FIXED_NAMES.length + 1)
        .find((counter) => !FIXED_NAMES.includes(counter.name))!;
      this.#table.delete(oldest.key);
      this.raise(CREATION_FLOOR, oldest.last);
    }
  }
}
