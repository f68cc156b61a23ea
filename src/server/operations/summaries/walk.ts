/** Looking at every row of a table without holding up the scheduler. */
import type { ClusterView, HostEntry } from '../../../scheduler/index.ts';
import type { ReadOnlyTable, Row } from '../../../store/table.ts';
import { pageOf } from '../paging.ts';

/** Every row that `visit` gets is current. */
export async function walk<R extends Row>(
  cluster: ClusterView,
  table: ReadOnlyTable<R>,
  visit: (row: R) => void,
): Promise<void> {
  await pageOf(
    cluster,
    { limit: Infinity },
    {
      take: (limit, afterKey) => table.take(limit, afterKey),
      view(row) {
        visit(row);
      },
    },
  );
}

export function walkHosts(cluster: ClusterView, visit: (entry: HostEntry) => void): Promise<void> {
  return walk(cluster, cluster.tables.hosts, ({ name }) => visit(cluster.ledger.host(name)!));
}

/** Text that sorts names as people do, with h2 before h10, and that differs for different names. */
export function naturalOrder(name: string): string {
  return `${name.replace(/\d+/g, (digits) => digits.padStart(10, '0'))} ${name}`;
}

export const byOrder = (a: { order: string }, b: { order: string }): number =>
  a.order < b.order ? -1 : a.order > b.order ? 1 : 0;

/** Keeps one page of the items that it is offered: the first in order after the cursor. */
export class Shortlist<T> {
  readonly #limit: number;
  readonly #cursor: string;
  /** One more than the page holds, which shows whether another follows. */
  readonly #best: { order: string; item: T }[] = [];
  #total = 0;

  constructor({ limit, cursor = '' }: { readonly limit: number; readonly cursor?: string }) {
    this.#limit = limit;
    this.#cursor = cursor;
  }

  offer(order: string, item: T): void {
    this.#total++;
    const best = this.#best;
    if (order <= this.#cursor) return;
    best.splice(best.findLastIndex((other) => other.order < order) + 1, 0, { order, item });
    if (best.length > this.#limit + 1) best.pop();
  }

  get page(): { items: T[]; total: number; next: string | null } {
    const shown = this.#best.slice(0, this.#limit);
    const next = this.#best.length > shown.length ? shown.at(-1)!.order : null;
    return { items: shown.map(({ item }) => item), total: this.#total, next };
  }
}
