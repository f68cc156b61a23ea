import { tally } from './maps.ts';

/**
 * Divides a limit among tenants, without a setting for each. Where excess is refused, as with
 * streams, a tenant may never hold more than is left free: one alone gets half, which leaves some
 * for the next. Where old items are dropped instead, as in a log, the tenant that holds the most
 * loses its oldest.
 */
export class Shares {
  readonly limit: number;
  readonly #held = new Map<string, number>();
  #total = 0;

  constructor(limit: number) {
    this.limit = limit;
  }

  get total(): number {
    return this.#total;
  }

  heldBy(tenant: string): number {
    return this.#held.get(tenant) ?? 0;
  }

  /** The most that the tenant may hold while the others keep what they have. */
  shareOf(tenant: string): number {
    const others = this.#total - this.heldBy(tenant);
    return Math.max(0, Math.ceil((this.limit - others) / 2));
  }

  hasRoom(tenant: string, amount = 1): boolean {
    return this.heldBy(tenant) + amount <= this.shareOf(tenant);
  }

  /** Counts without checking. A negative amount gives back. */
  add(tenant: string, amount = 1): void {
    tally(this.#held, tenant, amount);
    this.#total += amount;
  }

  /**
   * Undefined if the tenant's share is used up. Otherwise an idempotent function that releases the
   * amount.
   */
  take(tenant: string, amount = 1): (() => void) | undefined {
    if (!this.hasRoom(tenant, amount)) return undefined;
    this.add(tenant, amount);
    let isHeld = true;
    return () => {
      if (isHeld) this.add(tenant, -amount);
      isHeld = false;
    };
  }

  /** The tenant that holds the most; of equals, the first by name. It looks at every tenant. */
  largest(): string | undefined {
    let largest: string | undefined;
    let most = 0;
    for (const [tenant, held] of this.#held) {
      if (held > most || (held === most && tenant < largest!)) [largest, most] = [tenant, held];
    }
    return largest;
  }
}
