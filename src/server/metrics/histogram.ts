import type { Family, Series, Statistic, Var } from './statistic.ts';

/** Upper bounds of buckets. */
export const WORK_MS = [0.1, 0.5, 1, 2.5, 5, 10, 25, 50, 100, 250, 1000, 5000];
export const WAIT_MS = [10, 50, 250, 1000, 5000, 15_000, 60_000, 300_000, 900_000, 3_600_000];
export const SIZES = [1, 4, 16, 64, 256, 1024, 4096, 16_384];

/**
 * Counts in an array, because it is fed for every task and prom-client's own histogram hashes
 * labels at each value. One whose name ends in `_seconds` is fed milliseconds.
 */
export class Histogram implements Statistic {
  readonly family: Family;
  count = 0;
  sum = 0;
  readonly #bounds: readonly number[];
  readonly #buckets: Float64Array;

  constructor(name: string, help: string, bounds: readonly number[]) {
    this.family = { name, help, type: 'histogram', series: () => this.#series() };
    this.#bounds = bounds;
    this.#buckets = new Float64Array(bounds.length + 1);
  }

  add(value: number, times = 1): void {
    const bounds = this.#bounds;
    let bucket = 0;
    while (bucket < bounds.length && value > bounds[bucket]!) bucket++;
    this.#buckets[bucket]! += times;
    this.count += times;
    this.sum += value * times;
  }

  #series(): Series[] {
    const { name } = this.family;
    const divisor = name.endsWith('_seconds') ? 1000 : 1;
    let value = 0;
    const buckets = Array.from(this.#buckets, (count, i): Series => {
      const bound = this.#bounds[i];
      const le = bound === undefined ? '+Inf' : String(bound / divisor);
      value += count;
      return { metricName: `${name}_bucket`, labels: { le }, value };
    });
    return [
      ...buckets,
      { metricName: `${name}_sum`, labels: {}, value: this.sum / divisor },
      { metricName: `${name}_count`, labels: {}, value: this.count },
    ];
  }
}

const PER_MS = { nanos: 1e6, micros: 1e3, ms: 1 };

/** A histogram of milliseconds as Aurora's five timer names. The rates cover one sample interval. */
export function timer(flat: string, of: Histogram, unit: keyof typeof PER_MS = 'nanos'): Statistic {
  const total = (): number => Math.round(of.sum * PER_MS[unit]);
  let before = { events: 0, total: 0 };
  let latest = { events: 0, total: 0, seconds: 1 };
  return {
    endInterval(seconds) {
      latest = { events: of.count - before.events, total: total() - before.total, seconds };
      before = { events: of.count, total: total() };
    },
    vars: (): Var[] => [
      [`${flat}_events`, of.count],
      [`${flat}_${unit}_total`, total()],
      [`${flat}_events_per_sec`, latest.events / latest.seconds],
      [`${flat}_${unit}_total_per_sec`, latest.total / latest.seconds],
      [`${flat}_${unit}_per_event`, latest.events > 0 ? latest.total / latest.events : 0],
    ],
  };
}
