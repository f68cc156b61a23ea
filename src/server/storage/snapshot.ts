/** The whole stored state at one moment, from SQLite, PostgreSQL or a backup. */
import { type Piece, type Rows, TABLE_NAMES, type Term } from '../../store/database.ts';
import { FORMER_NAMES, upgradeFrom } from './migrations.ts';

export interface Snapshot {
  readonly cluster: string;
  readonly terms: readonly Term[];
  /** In this release's form, whatever they are stored in. May be called again. */
  readonly pieces: () => AsyncIterable<Piece>;
}

/** A database as a whole. A snapshot is undefined if no server has ever used it. */
export interface Storage {
  /** For people. */
  readonly name: string;
  /** Holds up no server, and writes nothing. */
  withSnapshot<T>(use: (snapshot: Snapshot | undefined) => Promise<T>): Promise<T>;
  /** Puts what `next` gives in place of everything, or changes nothing. Refused while a server leads. */
  replace(next: (current: Snapshot | undefined) => Promise<Snapshot>): Promise<void>;
}

/** `present` are the tables that exist: a database from an older release may lack some. */
export function piecesFrom(
  version: number,
  present: readonly string[],
  read: (table: string, afterKey: number) => Rows | Promise<Rows>,
): Snapshot['pieces'] {
  const upgrade = upgradeFrom(version);
  return async function* () {
    for (const table of TABLE_NAMES) {
      const name = [FORMER_NAMES.get(table), table].find((each) => each && present.includes(each));
      if (name === undefined) continue;
      let rows = await read(name, 0);
      for (; rows.keys.length > 0; rows = await read(name, rows.keys.at(-1)!)) {
        yield { table, rows: upgrade?.(table, rows) ?? rows };
      }
    }
  };
}
