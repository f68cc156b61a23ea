import type { TableName } from './database.ts';

export interface Row {
  readonly key: number;
}

/** A row was added (no `before`), replaced, or deleted (no `after`). */
export type Apply<R> = (before: R | undefined, after: R | undefined) => void;

/** A change to one row of any table. */
export interface Change {
  readonly table: TableName;
  readonly key: number;
  /** There was no such row before. */
  readonly adds: boolean;
  /** It deletes the row with the highest key so far, so a counter must record that key. */
  readonly deletesLastKey: boolean;
  undo(): void;
  /** Tells the table's watchers. */
  announce(when: 'applied' | 'durable'): void;
}

export interface Codec<R> {
  encode(row: R): string;
  /** Trusts its input: the row was written by `encode`, in a schema that migrations keep current. */
  decode(key: number, data: string): R;
}

const PAGE_SIZE = 1024;

interface Page<R> {
  readonly rows: (R | undefined)[];
  count: number;
}

/** Immutable rows under ascending integer keys, in pages: compact, and always in key order. */
export class Table<R extends Row> {
  readonly name: TableName;
  readonly #codec: Codec<R>;
  readonly #record: (change: Change) => void;
  readonly #pages = new Map<number, Page<R>>();
  /** The numbers of the pages that exist, ascending. Keys can lie far apart. */
  readonly #pageNumbers: number[] = [];
  readonly #indexes: Apply<R>[] = [];
  readonly #watchers = { applied: [] as Apply<R>[], durable: [] as Apply<R>[] };
  /** The page that was last emptied. A table of short-lived rows would otherwise make one for each. */
  #sparePage: Page<R> | undefined;
  #size = 0;
  #lastKey = 0;

  constructor(name: TableName, codec: Codec<R>, record: (change: Change) => void) {
    this.name = name;
    this.#codec = codec;
    this.#record = record;
  }

  get size(): number {
    return this.#size;
  }

  /** A key above all that have been used, except by changes that were undone. */
  get nextKey(): number {
    return this.#lastKey + 1;
  }

  /** For loading: keys up to this one have been used, though their rows may be gone. */
  skipTo(key: number): void {
    this.#lastKey = Math.max(this.#lastKey, key);
  }

  get(key: number): R | undefined {
    return this.#pages.get(Math.floor(key / PAGE_SIZE))?.rows[key % PAGE_SIZE];
  }

  /** Up to `limit` rows in key order. */
  take(limit: number, afterKey = 0): R[] {
    const rows: R[] = [];
    for (const p of this.#pageNumbers) {
      const page = this.#pages.get(p)!;
      for (let i = Math.max(0, afterKey + 1 - p * PAGE_SIZE); i < PAGE_SIZE; i++) {
        const row = page.rows[i];
        if (row && rows.push(row) === limit) return rows;
      }
    }
    return rows;
  }

  /** Up to `limit` rows, the highest key first. */
  takeLast(limit: number, beforeKey = Infinity): R[] {
    const rows: R[] = [];
    for (const p of this.#pageNumbers.toReversed()) {
      const page = this.#pages.get(p)!;
      for (let i = Math.min(PAGE_SIZE, beforeKey - p * PAGE_SIZE) - 1; i >= 0; i--) {
        const row = page.rows[i];
        if (row && rows.push(row) === limit) return rows;
      }
    }
    return rows;
  }

  all(): R[] {
    return this.take(Infinity);
  }

  put(row: R): void {
    this.#change(row.key, row);
  }

  delete(key: number): void {
    if (this.get(key)) this.#change(key, undefined);
  }

  /**
   * Adds an index, which sees the existing rows now and every change as it is made. A change is
   * undone by applying it in reverse, so an index must do nothing that it cannot take back.
   */
  index(apply: Apply<R>): void {
    this.#indexes.push(apply);
    for (const row of this.all()) apply(undefined, row);
  }

  /** Sees each change, in order, once its transaction has succeeded or once it is on disk. */
  watch(when: 'applied' | 'durable', watcher: Apply<R>): void {
    this.#watchers[when].push(watcher);
  }

  /** The row as the database holds it. */
  encoded(key: number): string | undefined {
    const row = this.get(key);
    return row && this.encode(row);
  }

  encode(row: R): string {
    return this.#codec.encode(row);
  }

  load(key: number, data: string): void {
    this.#set(key, this.#codec.decode(key, data));
  }

  #change(key: number, after: R | undefined): void {
    this.#record(new Table.#Change(this, key, this.get(key), after));
    this.#set(key, after);
  }

  #set(key: number, after: R | undefined): void {
    const p = Math.floor(key / PAGE_SIZE);
    const page = this.#pages.get(p) ?? this.#addPage(p);
    const before = page.rows[key % PAGE_SIZE];
    const growth = (after ? 1 : 0) - (before ? 1 : 0);
    page.rows[key % PAGE_SIZE] = after;
    page.count += growth;
    if (page.count === 0) {
      this.#pages.delete(p);
      this.#sparePage = page;
      this.#pageNumbers.splice(this.#pageNumbers.indexOf(p), 1);
    }
    this.#size += growth;
    if (key > this.#lastKey) this.#lastKey = key;
    for (const apply of this.#indexes) apply(before, after);
  }

  #addPage(p: number): Page<R> {
    this.#pageNumbers.splice(this.#pageNumbers.findLastIndex((other) => other < p) + 1, 0, p);
    const page = this.#sparePage ?? { rows: Array.from({ length: PAGE_SIZE }), count: 0 };
    this.#sparePage = undefined;
    this.#pages.set(p, page);
    return page;
  }

  static readonly #Change = class<R extends Row> implements Change {
    readonly of: Table<R>;
    readonly key: number;
    readonly before: R | undefined;
    readonly after: R | undefined;
    readonly lastKey: number;

    constructor(of: Table<R>, key: number, before: R | undefined, after: R | undefined) {
      this.of = of;
      this.key = key;
      this.before = before;
      this.after = after;
      this.lastKey = of.#lastKey;
    }

    get table(): TableName {
      return this.of.name;
    }

    get adds(): boolean {
      return this.before === undefined;
    }

    get deletesLastKey(): boolean {
      return this.after === undefined && this.key === this.lastKey;
    }

    undo(): void {
      this.of.#set(this.key, this.before);
      this.of.#lastKey = this.lastKey;
    }

    announce(when: 'applied' | 'durable'): void {
      for (const watcher of this.of.#watchers[when]) watcher(this.before, this.after);
    }
  };
}

export type ReadOnlyTable<R extends Row> = Omit<Table<R>, 'put' | 'delete' | 'load'>;
