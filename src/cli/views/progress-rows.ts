/** What the progress display says of a job, an update and a drain. */
import { isLongRunning } from '../../model/job.ts';
import type { DrainView, UpdateView } from '../../protocol/changes.ts';
import type { JobStatus } from '../../protocol/rest.ts';
import type { ProgressRow } from '../follow/progress.ts';
import { printableData } from '../printable.ts';
import { tally } from './instances.ts';
import { phaseOf, scoreOf, totalOf } from './updates.ts';
import { plural } from './words.ts';

export function jobProgress(status: JobStatus, remark?: string): ProgressRow {
  const { stopped, running, finished, failed } = status.counts;
  return {
    ...printableData({ name: status.job, remark }),
    done: stopped + (isLongRunning(status) ? running : finished + failed),
    total: status.instances,
    summary: tally(status),
  };
}

export function updateProgress(update: UpdateView): ProgressRow {
  return printableData({
    name: update.job,
    done: update.counts.passed + update.counts.failed,
    total: totalOf(update),
    summary: `${phaseOf(update)}, ${scoreOf(update)}`,
    details: update.steps.flatMap(({ instance, waitingOn }) =>
      waitingOn ? `instance ${instance}: ${waitingOn.detail}` : [],
    ),
  });
}

/** `total` is how many tasks the host had at first. */
export function drainProgress({ host, left, tasks }: DrainView, total: number): ProgressRow {
  return printableData({
    name: host,
    done: total - left,
    total,
    summary: `draining, ${plural(left, 'task')} left`,
    details: tasks.flatMap(({ job, instance, waitingOn }) =>
      waitingOn ? `${job}/${instance}: ${waitingOn.detail}` : [],
    ),
  });
}
