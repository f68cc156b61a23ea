import { timeIfAny, timeOf } from '../../model/clock.ts';
import type { CronRun } from '../../model/cron-run.ts';
import type { Job } from '../../model/intent.ts';
import { DEFAULT_TIME_ZONE, ticksAfter } from '../../model/schedule.ts';
import type { CronHistory, CronJobView, CronPage, RunView } from '../../protocol/changes.ts';
import { type ClusterView, checkIsCron, startRun } from '../../scheduler/index.ts';
import { actionOnJob } from './access/audit.ts';
import { type Context, findJob, read, write } from './context.ts';
import { type PageRequest, pageOf } from './paging.ts';

const TICKS_SHOWN = 5;

export function viewOfRun(run: CronRun): RunView {
  const { key, job, trigger, state, message } = run;
  const [started, ended] = [timeIfAny(run.startedAtMs), timeIfAny(run.endedAtMs)];
  return { id: key, job, trigger, state, due: timeOf(run.dueAtMs), started, ended, message };
}

function viewOfCronJob({ indexes }: ClusterView, job: Job): CronJobView {
  const last = indexes.entryOf(job.config).runs.at(-1);
  return {
    job: job.name,
    schedule: job.policy.schedule!,
    timeZone: job.policy.timeZone ?? DEFAULT_TIME_ZONE,
    nextRun: timeIfAny(job.nextTickMs),
    lastRun: last && viewOfRun(last),
  };
}

export function listCronJobs({ cluster }: Context, query: PageRequest): Promise<CronPage> {
  return read(cluster, async () => {
    const { items, next } = await pageOf(cluster, query, {
      take: (limit, afterKey) => cluster.tables.jobs.take(limit, afterKey),
      view: (job) => (job.config.spec.kind === 'cron' ? viewOfCronJob(cluster, job) : undefined),
    });
    return { jobs: items, next };
  });
}

export function getCronHistory({ cluster }: Context, name: string): Promise<CronHistory> {
  return read(cluster, () => {
    const job = findJob(cluster, name);
    checkIsCron(job);
    const ticks = job.nextTickMs === undefined ? [] : [job.nextTickMs];
    for (const tickMs of ticks[0] ? ticksAfter(job.policy, ticks[0]) : []) {
      if (ticks.push(tickMs) === TICKS_SHOWN) break;
    }
    const runs = cluster.indexes.entryOf(job.config).runs.map(viewOfRun).reverse();
    return { ...viewOfCronJob(cluster, job), nextRuns: ticks.map(timeOf), runs };
  });
}

export function startCronRun(context: Context, name: string): Promise<RunView> {
  const { cluster } = context;
  return write(context, actionOnJob('cron.start', name), () =>
    viewOfRun(startRun(cluster, findJob(cluster, name))),
  );
}
