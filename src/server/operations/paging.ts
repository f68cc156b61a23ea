/** Lists that are read a page at a time. */
import type { Clock } from '../../model/clock.ts';
import { pacer } from '../../model/pacer.ts';

export interface PageRequest {
  readonly limit: number;
  readonly cursor?: string;
}

const ROWS_AT_ONCE = 500;

export interface Pageable<R, V> {
  /** Rows in key order, or else all in reverse. `afterKey` is 0 at the start. */
  take(limit: number, afterKey: number): R[];
  /** Undefined leaves the row out. */
  view(row: R): V | undefined;
}

/** One page of a listing. It resumes by key after each pause, so every row that it views is current. */
export async function pageOf<R extends { readonly key: number }, V>(
  { clock }: { readonly clock: Clock },
  { limit, cursor }: PageRequest,
  listing: Pageable<R, V>,
): Promise<{ items: V[]; next: string | null }> {
  const items: V[] = [];
  const pace = pacer(clock);
  let afterKey = Number(cursor ?? 0);
  for (;;) {
    const rows = listing.take(ROWS_AT_ONCE, afterKey);
    if (rows.length === 0) return { items, next: null };
    for (const row of rows) {
      const item = listing.view(row);
      if (item !== undefined) {
        if (items.length === limit) return { items, next: String(afterKey) };
        items.push(item);
      }
      afterKey = row.key;
      const paused = pace();
      if (!paused) continue;
      await paused;
      break;
    }
  }
}
