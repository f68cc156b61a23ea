/** The labelled format. */
import { Gauge, Registry } from 'prom-client';
import type { Clock } from '../../model/clock.ts';
import { pacer } from '../../model/pacer.ts';
import { STRIDE } from './slices.ts';
import { type Family, reading, type Series, type Statistic } from './statistic.ts';

/** prom-client's own set would wake an idle server a hundred times a second to measure its lag. */
export const PROCESS_STATISTICS = [
  reading('process_cpu_seconds_total', 'User and system CPU time.', () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1e6;
  }),
  reading('process_resident_memory_bytes', 'Resident memory.', () => process.memoryUsage.rss()),
  reading('process_start_time_seconds', 'When the process started, since 1970.', () =>
    Math.round(performance.timeOrigin / 1000),
  ),
];

/** The text in pieces. prom-client formats a family in one go, so it is given a part at a time. */
export async function renderPrometheus(
  statistics: readonly Statistic[],
  clock: Clock,
): Promise<string[]> {
  const pace = pacer(clock);
  const pieces: string[] = [];
  for (const { family } of statistics) {
    if (!family) continue;
    let isFirst = true;
    for (const part of partsOf(family.series())) {
      const text = await format(family, part);
      pieces.push(isFirst ? text : text.replace(/^# HELP .*\n# TYPE .*\n/, ''));
      isFirst = false;
      await pace();
    }
  }
  return pieces;
}

/** At least one, so that a family with no series yet is still declared. */
function* partsOf(series: Iterable<Series>): Iterable<Series[]> {
  let part: Series[] = [];
  for (const each of series) {
    if (part.length === STRIDE) {
      yield part;
      part = [];
    }
    part.push(each);
  }
  yield part;
}

/** A registry asks its metrics for nothing but `get`, so one can stand for values counted elsewhere. */
function format({ name, help, type }: Family, values: Series[]): Promise<string> {
  const registry = new Registry();
  const metric = new Gauge({ name, help, registers: [registry] });
  Object.assign(metric, { get: () => ({ name, help, type, values }) });
  return registry.metrics();
}
