/** A service keeps a number of tasks running. A change that would disrupt them is paced by an update. */
import { difference, type Intent, type Job, wantedConfig } from '../../model/intent.ts';
import { isLongRunning, isPerHost } from '../../model/job.ts';
import { below, type Ranges, rangeHolding } from '../../model/ranges.ts';
import { isOnHost } from '../../model/status.ts';
import type { Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { amendmentTest } from '../jobs/amendments.ts';
import { idleStateOf, outdatedIn } from '../jobs/progress.ts';
import { setIntent } from '../jobs/revisions.ts';
import type { Controller } from './controller.ts';
import {
  addInstances,
  intentOver,
  restartInstances,
  scaleInstances,
  stopInstances,
} from './instances.ts';
import { startUpdate } from './update-control.ts';

export const service: Controller = {
  intentFor: (_, old, { config, instances }, only) =>
    intentOver(old, below(instances), config, only),
  apply(cluster, { old, next, intent, changed, paced, predecessor }) {
    // An update needs something to roll back to, and tasks that stay up: batch tasks cannot be
    // watched.
    const isUpdate =
      isLongRunning(old.config.spec) &&
      (paced ? changed.length > 0 : disruptsAny(cluster, old, intent));
    if (!isUpdate) return { job: setIntent(cluster, next, intent) };
    const job = setIntent(cluster, next, old.intent);
    return { job, update: startUpdate(cluster, job, 'update', intent, changed, predecessor) };
  },
  scale: (cluster, job, instances) => scaleInstances(cluster, service, job, instances),
  add: addInstances,
  stop: stopInstances,
  reset: stopInstances,
  restart: (cluster, job, instances) =>
    restartInstances(cluster, job, instances, (restarting) => anyServes(cluster, job, restarting)),
  summarize: (job, counts) => ({
    instances: job.instances,
    outdated: outdatedIn(job),
    idleState: idleStateOf(counts),
  }),
};

/**
 * Whether any of these instances has a task that a change would disrupt. If not, no update is
 * needed.
 */
export function anyServes(
  { indexes }: Cluster,
  job: Job,
  instances: Ranges,
  isDisrupted: (task: Task) => boolean = () => true,
): boolean {
  const { current, outgoing } = indexes.entryOf(job.config);
  const serves = (task: Task | undefined): boolean =>
    task !== undefined &&
    isOnHost(task.status) &&
    task.status !== 'KILLING' &&
    isLongRunning(task.config.spec) &&
    isDisrupted(task);
  const isChosen = ({ instance }: Task): boolean => rangeHolding(instances, instance) !== undefined;
  return (
    instances.some(({ first, last }) => current.slice(first, last + 1).some(serves)) ||
    [...(outgoing?.values() ?? [])].filter(isChosen).some(serves)
  );
}

/** A lower count stops tasks at once, but a system job leaves its hosts at the pace of an update. */
function disruptsAny(cluster: Cluster, job: Job, intent: Intent): boolean {
  const canAmend = amendmentTest(cluster);
  return anyServes(cluster, job, difference(job.intent, intent), (task) => {
    const wanted = rangeHolding(intent, task.instance)?.config;
    if (!wantedConfig(job, task.instance)) return false;
    return wanted ? !canAmend(task, wanted) : isPerHost(task.config.spec);
  });
}
