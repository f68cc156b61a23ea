/**
 * Histories that all tenants add to. When one is full, the tenant that holds the most loses its
 * oldest item.
 */
import { ensure } from './maps.ts';
import { Shares } from './shares.ts';
import { SortedSet } from './sorted-set.ts';

/** For a history that drops one item at a time. It can serve as a table's index. */
export class SharedHistory<T> {
  readonly #oldestFirst: (a: T, b: T) => number;
  readonly #held = new Shares(Infinity);
  readonly #items = new Map<string, SortedSet<T>>();

  constructor(oldestFirst: (a: T, b: T) => number) {
    this.#oldestFirst = oldestFirst;
  }

  add(tenant: string, item: T, size = 1): void {
    ensure(this.#items, tenant, () => new SortedSet(this.#oldestFirst)).add(item);
    this.#held.add(tenant, size);
  }

  /** Only for an item that is there, with the size that it was added with. */
  delete(tenant: string, item: T, size = 1): void {
    const items = this.#items.get(tenant)!;
    items.delete(item);
    if (items.size === 0) this.#items.delete(tenant);
    this.#held.add(tenant, -size);
  }

  nextToGo(): T | undefined {
    const tenant = this.#held.largest();
    return tenant === undefined ? undefined : this.#items.get(tenant)!.first();
  }
}

/**
 * For a list, oldest first, that drops many items at once. The kept and the dropped both stay in
 * order.
 */
export function trimFairly<T>(
  items: readonly T[],
  keep: number,
  tenantOf: (item: T) => string,
): { kept: T[]; dropped: T[] } {
  const [held, surplus] = [new Shares(keep), new Shares(Infinity)];
  for (const item of items) held.add(tenantOf(item));
  while (held.total > keep) {
    const tenant = held.largest()!;
    held.add(tenant, -1);
    surplus.add(tenant);
  }
  const [kept, dropped]: [T[], T[]] = [[], []];
  for (const item of items) {
    if (surplus.total === 0) break;
    const tenant = tenantOf(item);
    const goes = surplus.heldBy(tenant) > 0;
    if (goes) surplus.add(tenant, -1);
    (goes ? dropped : kept).push(item);
  }
  return { kept: kept.concat(items.slice(kept.length + dropped.length)), dropped };
}
