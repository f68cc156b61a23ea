/** How many jobs, roles, racks or dedicated values one statistic may name. */
export interface Bound {
  readonly most: number;
  /** One more had to be left out. */
  exceeded(): void;
}

/** Counts for things that users name. Their number is bounded, and they go when the thing has gone. */
export class Named<Counts> {
  readonly #counts = new Map<string, Counts>();
  readonly #bound: Bound;
  readonly #make: () => Counts;
  #missing = new Set<string>();

  constructor(bound: Bound, make: () => Counts) {
    this.#bound = bound;
    this.#make = make;
  }

  /** The counts for a name. Beyond the bound it returns throwaway counts. */
  at(name: string): Counts {
    const known = this.#counts.get(name);
    this.#missing.delete(name);
    if (known) return known;
    const counts = this.#make();
    if (this.#counts.size < this.#bound.most) this.#counts.set(name, counts);
    else this.#bound.exceeded();
    return counts;
  }

  entries(): [name: string, counts: Counts][] {
    return [...this.#counts];
  }

  /**
   * Drops a name once it has been missing twice in a row, so that its last counts can be scraped.
   */
  retire(exists: (name: string) => boolean): void {
    const missing = new Set<string>();
    for (const name of this.#counts.keys()) {
      if (exists(name)) continue;
      if (this.#missing.has(name)) this.#counts.delete(name);
      else missing.add(name);
    }
    this.#missing = missing;
  }
}
