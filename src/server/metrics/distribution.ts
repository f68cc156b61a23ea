import { tally } from '../../model/maps.ts';

/** Values with how often each occurred. Tasks move in batches, so a million have few distinct times. */
export class Distribution {
  readonly #counts = new Map<number, number>();
  #size = 0;

  add(value: number): void {
    tally(this.#counts, value);
    this.#size++;
  }

  /** Interpolates between sorted values. Empty if there are none. */
  percentiles(percents: readonly number[]): number[] {
    if (this.#size === 0) return [];
    const values = Float64Array.from(this.#counts.keys()).sort();
    const at = (rank: number): number => {
      let i = 0;
      for (let passed = 0; (passed += this.#counts.get(values[i]!)!) <= rank; ) i++;
      return values[i]!;
    };
    return percents.map((percent) => {
      const hundredths = percent * (this.#size - 1);
      const low = at(Math.floor(hundredths / 100));
      const high = at(Math.ceil(hundredths / 100));
      return (100 * low + (high - low) * (hundredths % 100)) / 100;
    });
  }
}
