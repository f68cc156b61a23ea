import { MINUTE } from '../../model/clock.ts';
import { isLongRunning } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { rangeHolding, rangesOf, union } from '../../model/ranges.ts';
import { SharedHistory } from '../../model/shared-history.ts';
import { isEnded } from '../../model/status.ts';
import type { Task } from '../../model/task.ts';
import type { JobEntry } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { costOfEndedTask } from '../state/memory-costs.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';
import { deleteTask } from './lifecycle.ts';

const SWEEP_INTERVAL_MS = MINUTE;
const TASKS_PER_STEP = 1000;

/** The ended tasks of each role, by the memory that they take. */
function historyByRole({ tables }: Cluster): SharedHistory<Task> {
  const history = new SharedHistory<Task>((a, b) => a.event.atMs - b.event.atMs || a.key - b.key);
  tables.tasks.index((before, after) => {
    if (before && isEnded(before.status)) {
      history.delete(before.config.spec.role, before, costOfEndedTask(before));
    }
    if (after && isEnded(after.status)) {
      history.add(after.config.spec.role, after, costOfEndedTask(after));
    }
  });
  return history;
}

/**
 * Deletes ended tasks, oldest first, when they are too old or a job has too many. When there are
 * too many in all, it takes them from the role with the most.
 */
export function pruning(cluster: Cluster): Activity {
  const { settings, indexes, memory } = cluster;
  // A new server keeps what it loaded for a while, so that people can see what happened before it.
  let nextSweepMs = cluster.clock.now() + settings.historyMinAgeMs;
  let sweptTo: Task | undefined;

  const history = historyByRole(cluster);
  const isOverfull = (): boolean =>
    indexes.ended.size > settings.historyMaxTasks || memory.isHistoryTooLarge;
  function* surplus(): Generator<Task> {
    for (let i = 0; i < TASKS_PER_STEP && isOverfull(); i++) yield history.nextToGo()!;
  }

  return (nowMs) => {
    if (isOverfull()) {
      prune(cluster, surplus(), () => true);
      return NOW;
    }
    if (indexes.ended.size === 0) return NEVER;
    if (nowMs < nextSweepMs) return nextSweepMs;

    const ageMs = (task: Task): number => nowMs - task.event.atMs;
    const tasks = indexes.ended
      .take(TASKS_PER_STEP, sweptTo)
      .filter((task) => ageMs(task) >= settings.historyMinAgeMs);
    prune(
      cluster,
      tasks,
      (task) =>
        ageMs(task) >= settings.historyMaxAgeMs ||
        indexes.entryOf(task.config).ended.size > settings.historyPerJob,
    );
    sweptTo = tasks[TASKS_PER_STEP - 1];
    if (!sweptTo) nextSweepMs = nowMs + SWEEP_INTERVAL_MS;
    return NOW;
  };
}

/** Deletes those of these ended tasks that should go, each judged once those before it have gone. */
export function prune(
  cluster: Cluster,
  tasks: Iterable<Task>,
  shouldGo: (task: Task) => boolean,
): void {
  cluster.store.transact(() => {
    const failures = new Map<JobEntry, number[]>();
    let count = 0;
    for (const task of tasks) {
      if (!shouldGo(task)) continue;
      const entry = cluster.indexes.entryOf(task.config);
      if (isFinalFailure(entry, task)) ensure(failures, entry, () => []).push(task.instance);
      deleteTask(cluster, task);
      count++;
    }
    // A batch job must not come to look successful because its failures were forgotten.
    for (const [{ job }, instances] of failures) {
      if (job) cluster.tables.jobs.put({ ...job, failed: union(job.failed, rangesOf(instances)) });
    }
    if (count > 0)
      cluster.store.afterCommit(() => cluster.observe({ type: 'tasks-pruned', count }));
  });
}

function isFinalFailure({ job, current, ended }: JobEntry, task: Task): boolean {
  if (task.status !== 'FAILED' || !job || job.gang || isLongRunning(job.config.spec)) return false;
  if (current[task.instance] || rangeHolding(job.unapplied, task.instance)) return false;
  return ended.take(1, task)[0]?.instance !== task.instance;
}
