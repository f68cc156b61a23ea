/** A fact is counted once, in plain numbers, and shown two ways: with labels, and by Aurora's names. */
import { roleOf } from '../../model/job.ts';
import type { Observer } from '../../scheduler/index.ts';

export type Labels = Readonly<Record<string, string>>;

export interface Series {
  /** Only a histogram's series have names of their own. */
  readonly metricName?: string;
  readonly labels: Labels;
  readonly value: number;
}

/** One metric of /metrics. */
export interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  series(): Iterable<Series>;
}

/** One line of /vars. */
export type Var = readonly [name: string, value: number];

export interface Statistic {
  readonly family?: Family;
  vars?(): Iterable<Var>;
  /** Its vars keep no history. */
  readonly untracked?: boolean;
  /** Ends a sample interval, for the vars that are rates. */
  endInterval?(seconds: number): void;
}

/** The statistics of one part of the scheduler, and what keeps them current. */
export interface Meter {
  readonly statistics: readonly Statistic[];
  readonly observe?: Observer;
  /** Lets go of the jobs, racks and the like that no longer exist. */
  readonly retire?: () => void;
}

interface Declaration<L extends Labels> {
  /** A counter if it ends in `_total`, as Prometheus has it, and otherwise a gauge. */
  readonly name: string;
  readonly help: string;
  /** A reader may pause between values, so this must not iterate over anything that changes. */
  readonly read: () => Iterable<readonly [labels: L, value: number]>;
  /** The name in /vars. */
  readonly flat?: (labels: L) => string;
  /** Prometheus wants seconds and bytes where Aurora has milliseconds and MiB. */
  readonly toBaseUnit?: (value: number) => number;
  readonly untracked?: boolean;
}

export const msToSeconds = (ms: number): number => ms / 1000;

export function labelled<L extends Labels>(declaration: Declaration<L>): Statistic {
  const { name, help, read, flat, toBaseUnit, untracked } = declaration;
  return {
    untracked,
    family: {
      name,
      help,
      type: name.endsWith('_total') ? 'counter' : 'gauge',
      *series() {
        for (const [labels, value] of read()) yield { labels, value: toBaseUnit?.(value) ?? value };
      },
    },
    *vars() {
      if (flat) for (const [labels, value] of read()) yield [flat(labels), value];
    },
  };
}

/** One number that is kept elsewhere. */
export function reading(name: string, help: string, read: () => number, flat?: string): Statistic {
  return labelled({ name, help, read: () => [[{}, read()]], flat: flat ? () => flat : undefined });
}

/** A name of Aurora's for a number that /metrics shows in another form. */
export function alias(flat: string, read: () => number): Statistic {
  return { vars: () => [[flat, read()]] };
}

export function counter(name: string, help: string, flat?: string): Statistic & { value: number } {
  const self = { ...reading(name, help, (): number => self.value, flat), value: 0 };
  return self;
}

export function zeros<Key extends string>(keys: readonly Key[]): Record<Key, number> {
  return Object.fromEntries(keys.map((key) => [key, 0])) as Record<Key, number>;
}

/** A count for each value of one label. */
export function byLabel(
  label: string,
  counts: Readonly<Record<string, number>>,
  { name, help, flat }: { name: string; help: string; flat?: (value: string) => string },
): Statistic {
  return labelled({
    name,
    help,
    read: () => Object.entries(counts).map(([value, count]) => [{ [label]: value }, count]),
    flat: flat && ((labels) => flat(labels[label]!)),
  });
}

/** Prometheus keeps the label `job` for itself. */
export function jobLabels(job: string): { role: string; job_key: string } {
  return { role: roleOf(job), job_key: job };
}
