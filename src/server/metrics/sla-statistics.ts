/** The names of the SLA figures. A figure with no data behind it is not shown. */
import { jobLabels, type Labels, labelled, msToSeconds, type Statistic } from './statistic.ts';
import type { Times } from './uptime.ts';

/** Aurora's word for the median time from PENDING to each state. */
export const WAITS = { ASSIGNED: 'mtta', STARTING: 'mtts', RUNNING: 'mttr' } as const;
export const UPTIME_PERCENTS = [50, 75, 90, 95, 99];

export interface Figures {
  /** A job key, `cluster`, or a size such as `cpu_small`. */
  readonly scope: string;
  readonly tierClass: string;
  readonly times: Times;
  readonly mediansMs: Partial<Record<keyof typeof WAITS, number>>;
  /** One for each of `UPTIME_PERCENTS`, or none. */
  readonly uptimesSec: readonly number[];
}

function flatName(labels: Labels, figure: string): string {
  const suffix = labels.class === 'prod' ? '' : '_nonprod';
  return `sla_${labels.job_key ?? labels.scope}_${figure}${suffix}`;
}

const ofJob = (job: Figures): Labels => ({ ...jobLabels(job.scope), class: job.tierClass });

export function slaStatistics(wide: readonly Figures[], jobs: readonly Figures[]): Statistic[] {
  return [
    ...ofScopes('boreal_sla', wide, ({ scope, tierClass }) => ({ scope, class: tierClass })),
    ...ofScopes('boreal_job_sla', jobs, ofJob),
    labelled<Labels>({
      name: 'boreal_job_sla_uptime_seconds',
      help: "How long this percentage of a job's running tasks have been running.",
      *read() {
        for (const job of jobs) {
          for (const [i, seconds] of job.uptimesSec.entries()) {
            yield [{ ...ofJob(job), percentage: String(UPTIME_PERCENTS[i]) }, seconds];
          }
        }
      },
      flat: (labels) => flatName(labels, `job_uptime_${labels.percentage}.00_sec`),
    }),
  ];
}

function ofScopes(
  prefix: string,
  scopes: readonly Figures[],
  labelsOf: (figures: Figures) => Labels,
): Statistic[] {
  const share = (figure: string, phase: keyof Times): Statistic =>
    labelled<Labels>({
      name: `${prefix}_platform_${figure}_ratio`,
      help: `The share of the SLA interval for which instances of services were ${phase}.`,
      *read() {
        for (const each of scopes) {
          const total = each.times.up + each.times.down + each.times.unreachable;
          if (total > 0) yield [labelsOf(each), (100 * each.times[phase]) / total];
        }
      },
      flat: (labels) => flatName(labels, `platform_${figure}_percent`),
      toBaseUnit: (percent) => percent / 100,
    });
  return [
    share('uptime', 'up'),
    share('unreachable', 'unreachable'),
    labelled<Labels>({
      name: `${prefix}_median_wait_seconds`,
      help: 'The median time from PENDING to each state, for tasks that reached it in the SLA interval.',
      *read() {
        for (const each of scopes) {
          for (const [status, ms] of Object.entries(each.mediansMs)) {
            yield [{ ...labelsOf(each), status }, ms];
          }
        }
      },
      flat: (labels) => flatName(labels, `${WAITS[labels.status as keyof typeof WAITS]}_ms`),
      toBaseUnit: msToSeconds,
    }),
  ];
}
