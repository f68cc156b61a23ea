/** Brings tasks in line with what their jobs want, a few at a time. Progress is in the job's row. */
import { type Job, wantedConfig } from '../../model/intent.ts';
import { ensure } from '../../model/maps.ts';
import { countOf, firstOf, type Ranges, rangeHolding, subtract } from '../../model/ranges.ts';
import { isEnded, isOnHost, isStopping } from '../../model/status.ts';
import { type Config, NO_LINEAGE } from '../../model/task.ts';
import { hasLiveTasks, type JobEntry } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { changeStatus, createTask, deleteTask } from '../tasks/lifecycle.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';

const INSTANCES_PER_STEP = 100;
/** What a job's turn costs even if it has one instance. */
const TURN_COST = 4;

/** Roles take turns, and so do the jobs of each, so that a large job delays no other. */
export function convergence(cluster: Cluster): Activity {
  const { tables, indexes, store } = cluster;
  const waiting = new Map<string, Set<string>>();
  /** By role: jobs that wait for the server's memory. */
  const heldBack = new Map<string, Set<string>>();
  const enqueue = ({ job, spec }: Config): void => {
    const entry = indexes.jobs.get(job);
    if (entry && hasWork(entry)) ensure(waiting, spec.role, () => new Set()).add(job);
  };
  for (const job of tables.jobs.all()) enqueue(job.config);
  tables.jobs.watch('applied', (_, after) => after && enqueue(after.config));
  tables.tasks.watch('applied', (before, after) => {
    if (before && (!after || isEnded(after.status))) enqueue(before.config);
  });

  return () => {
    for (const [role, names] of heldBack) {
      if (cluster.memory.whyFull(role)) continue;
      heldBack.delete(role);
      waiting.set(role, new Set([...(waiting.get(role) ?? []), ...names]));
    }
    for (let budget = INSTANCES_PER_STEP; budget > 0; ) {
      const [turn] = waiting;
      if (!turn) return NEVER;
      const [role, jobs] = turn;
      const [name = ''] = jobs;
      jobs.delete(name);
      waiting.delete(role);
      if (jobs.size > 0) waiting.set(role, jobs);
      const entry = indexes.jobs.get(name);
      // Whatever is left puts the job back in the queue, at the end.
      if (!entry || !hasWork(entry)) continue;
      budget -= TURN_COST;
      if (whyHeldBack(cluster, entry)) ensure(heldBack, role, () => new Set()).add(name);
      else budget -= store.transact(() => advance(cluster, entry));
    }
    return NOW;
  };
}

export function hasWork(entry: JobEntry): boolean {
  const { job } = entry;
  return job !== undefined && (job.unapplied.length > 0 || (job.deleting && !hasLiveTasks(entry)));
}

/** While its role is out of memory, a job's instances may only stop. */
function readyInstances({ memory }: Cluster, job: Job): Ranges {
  return memory.whyFull(job.config.spec.role) ? subtract(job.unapplied, job.intent) : job.unapplied;
}

/** Why none of the job's unapplied instances can be dealt with now, if so. */
export function whyHeldBack(cluster: Cluster, { job }: JobEntry): string | undefined {
  if (!job || job.unapplied.length === 0 || readyInstances(cluster, job).length > 0)
    return undefined;
  return cluster.memory.whyFull(job.config.spec.role);
}

/** Returns how many instances or tasks it dealt with. */
export function advance(cluster: Cluster, entry: JobEntry, why?: string): number {
  const job = entry.job!;
  if (job.unapplied.length === 0) return forget(cluster, job, entry);
  const instances = firstOf(readyInstances(cluster, job), INSTANCES_PER_STEP);
  converge(cluster, job, instances, why);
  return countOf(instances);
}

/** Applies the job's intent to these of its unapplied instances. `why` goes to tasks that it stops. */
export function converge(cluster: Cluster, job: Job, instances: Ranges, why?: string): void {
  for (const { first, last } of instances) {
    for (let instance = first; instance <= last; instance++)
      convergeOne(cluster, job, instance, why);
  }
  cluster.tables.jobs.put({
    ...job,
    unapplied: subtract(job.unapplied, instances),
    restarting: subtract(job.restarting, instances),
  });
}

function convergeOne(cluster: Cluster, job: Job, instance: number, why?: string): void {
  const entry = cluster.indexes.entryOf(job.config);
  const { current } = entry;
  const wanted = wantedConfig(job, instance);
  const task = current[instance];
  const old = wanted ? undefined : entry.outgoing?.get(instance);
  if (old) changeStatus(cluster, old, 'KILLING', { message: why ?? reasonToStop(job, entry) });
  if (task && task.config !== wanted) {
    const usual = wanted
      ? `Replaced by version ${job.version} of the job.`
      : reasonToStop(job, entry);
    changeStatus(cluster, task, 'KILLING', { message: why ?? usual });
  } else if (task && rangeHolding(job.restarting, instance)) {
    // A restart cuts a flapping penalty short.
    if (task.status === 'THROTTLED') changeStatus(cluster, task, 'PENDING');
    else if (isOnHost(task.status) && !isStopping(task.status)) {
      changeStatus(cluster, task, 'RESTARTING', { message: why ?? 'Restarted by request.' });
    }
  }
  // A task that is still stopping is followed by the wanted one when it ends.
  if (wanted && !current[instance]) createTask(cluster, wanted, instance, NO_LINEAGE);
}

function reasonToStop(job: Job, { runs }: JobEntry): string {
  if (runs.some((run) => run.state === 'waiting')) return 'Killed by cronScheduler';
  const isSurplus = job.config.spec.kind === 'system' && !job.suspended;
  return isSurplus ? 'Its host no longer suits the job.' : 'Stopped by request.';
}

function forget(cluster: Cluster, job: Job, entry: JobEntry): number {
  const { tables } = cluster;
  const history = entry.ended.take(INSTANCES_PER_STEP);
  for (const task of history) deleteTask(cluster, task);
  if (entry.tasks.size > 0) return history.length;
  for (const { key } of Array.from(entry.homes?.values() ?? [])) tables.homes.delete(key);
  for (const { key } of entry.runs) tables.runs.delete(key);
  for (const { key } of entry.updates) tables.updates.delete(key);
  for (const { key } of entry.versions) tables.versions.delete(key);
  tables.jobs.delete(job.key);
  cluster.store.counters.retire(job.name, job.version);
  for (const { key } of Array.from(entry.configs)) tables.configs.delete(key);
  return history.length;
}
