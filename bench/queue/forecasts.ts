/** Reads the queue during a replay, as users would, and afterwards compares it with what happened. */
import { SECOND } from '../../src/model/clock.ts';
import { type ClusterView, forecast } from '../../src/scheduler/index.ts';
import { percentile } from '../measure.ts';
import type { Run } from './replay.ts';

/** A reading costs more as the queue grows, so one submission is passed over for each this many. */
const ENTRIES_PER_READING = 10;

export interface ForecastFigures {
  /** Jobs that were seen waiting, and those of them that were first given no time. */
  readonly seen: number;
  readonly unknown: number;
  /** Of the first expected start, in seconds either way. NaN if none was given. */
  readonly medianError: number;
  readonly p90Error: number;
  /** What the same jobs went on to wait from that reading, for a sense of scale. */
  readonly medianWait: number;
  /** Jobs that were ever given a "starts by", and those that started later than one. */
  readonly promised: number;
  readonly broken: string[];
}

export class Forecasts {
  readonly #first = new Map<string, { atMs: number; expectedMs: number | undefined }>();
  /** The earliest that each job was given. */
  readonly #promisedMs = new Map<string, number>();
  #toPassOver = 0;

  readonly read = (cluster: ClusterView): void => {
    if (cluster.indexes.taskCounts.PENDING === 0 || this.#toPassOver-- > 0) return;
    const steps = forecast(cluster);
    let step = steps.next();
    while (!step.done) step = steps.next();
    const { queue } = step.value;
    this.#toPassOver = Math.floor(queue.length / ENTRIES_PER_READING);
    for (const { job, expectedStart, startsBy } of queue) {
      const expectedMs = expectedStart === null ? undefined : Date.parse(expectedStart);
      if (!this.#first.has(job)) this.#first.set(job, { atMs: cluster.clock.now(), expectedMs });
      if (startsBy === null) continue;
      const earlierMs = this.#promisedMs.get(job) ?? Infinity;
      this.#promisedMs.set(job, Math.min(earlierMs, Date.parse(startsBy)));
    }
  };

  figures(runs: readonly Run[]): ForecastFigures {
    const [errors, waits]: [number[], number[]] = [[], []];
    const broken: string[] = [];
    for (const { job, firstStartMs = Infinity } of runs) {
      if (firstStartMs > (this.#promisedMs.get(job) ?? Infinity)) broken.push(job);
      const first = this.#first.get(job);
      if (first?.expectedMs === undefined) continue;
      errors.push(Math.abs(firstStartMs - first.expectedMs) / SECOND);
      waits.push((firstStartMs - first.atMs) / SECOND);
    }
    return {
      seen: this.#first.size,
      unknown: this.#first.size - errors.length,
      medianError: percentile(errors, 50),
      p90Error: percentile(errors, 90),
      medianWait: percentile(waits, 50),
      promised: this.#promisedMs.size,
      broken,
    };
  }
}
