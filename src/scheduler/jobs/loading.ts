/**
 * Loads a state that may have more waiting tasks than fit in memory. A task that has only ever
 * waited can be made again from its job, so it can be turned back into an unapplied instance.
 */
import { ensure } from '../../model/maps.ts';
import { intersect, rangesOf, union } from '../../model/ranges.ts';
import type { Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { releaseOrphans } from '../state/holds.ts';
import { converge } from './convergence.ts';

type Loading = Pick<Cluster, 'store' | 'indexes' | 'memory'>;

const isFirstTry = ({ status, lineage }: Task): boolean =>
  status === 'PENDING' && lineage.failures === 0 && lineage.penaltyMs === 0;

/** Returns how many tasks it had to put back. */
export async function loadWithinMemory(loading: Loading): Promise<number> {
  const { store } = loading;
  const { tasks } = store.tables;
  let count = 0;
  await store.load(async (table, keys) => {
    if (table !== 'tasks') return;
    const waiting = keys.map((key) => tasks.get(key)!).filter(isFirstTry);
    count += store.transact(() => putBackExcess(loading, waiting));
    if (store.isBehind) await store.durable();
  });
  store.transact(() => releaseOrphans(store.tables));
  return count;
}

function putBackExcess({ store, indexes, memory }: Loading, waiting: readonly Task[]): number {
  const byJob = new Map<string, Task[]>();
  for (const task of waiting) ensure(byJob, task.config.job, () => []).push(task);
  let count = 0;
  for (const [name, tasks] of byJob) {
    const job = indexes.job(name)!;
    if (!memory.whyFull(job.config.spec.role)) continue;
    for (const { key } of tasks) store.tables.tasks.delete(key);
    const instances = rangesOf(tasks.map(({ instance }) => instance));
    store.tables.jobs.put({ ...job, unapplied: union(job.unapplied, instances) });
    count += tasks.length;
  }
  return count;
}

/** An update counts on the task of each instance that it has begun on, so those are made again at once. */
export function restoreTasksOfUpdates(cluster: Cluster): void {
  cluster.store.transact(() => {
    for (const { job: name, instance, phase } of cluster.tables.steps.all()) {
      const job = cluster.indexes.job(name)!;
      const missing = intersect(rangesOf([instance]), job.unapplied);
      if (phase !== 'waiting' && missing.length > 0) converge(cluster, job, missing);
    }
  });
}
