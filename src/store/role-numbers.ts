/** Gives each role a permanent number, from which its user id follows. */
import { MAX_ROLES, type NumberedRole } from '../model/role-ids.ts';
import type { Table } from './table.ts';

export class RoleNumbers {
  readonly #table: Table<NumberedRole>;
  readonly #byName = new Map<string, number>();

  constructor(table: Table<NumberedRole>) {
    this.#table = table;
    table.index((before, after) => {
      if (before) this.#byName.delete(before.name);
      if (after) this.#byName.set(after.name, after.key);
    });
  }

  /** Call it in a transaction, as a new role takes the next number. Undefined if none is left. */
  ensure(name: string): number | undefined {
    const key = this.#table.nextKey;
    if (!this.#byName.has(name) && key <= MAX_ROLES) this.#table.put({ key, name });
    return this.#byName.get(name);
  }
}
