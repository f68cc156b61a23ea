/** Finds the tasks that a TaskQuery matches. An empty set, like an absent one, matches all. */

import type { Wire } from '../../aurora/thrift/types.ts';
import { pacer } from '../../model/pacer.ts';
import { isOnHost } from '../../model/status.ts';
import type { Task } from '../../model/task.ts';
import type { ClusterView } from '../../scheduler/index.ts';
import { invalid } from './call.ts';

type Query = Wire<'TaskQuery'>;

/** The cluster's, or a staged backup's. */
export type TaskSource = Pick<ClusterView, 'tables' | 'indexes' | 'clock'> &
  Partial<Pick<ClusterView, 'ledger'>>;

const MAX_TASKS = 250_000;
const ROWS_PER_SLICE = 2000;

export function among<T>(members: readonly T[] | undefined): (value: T) => boolean {
  const set = new Set(members);
  return (value) => set.size === 0 || set.has(value);
}

const namesIn = ({ jobKeys = [] }: Query): string[] =>
  jobKeys.map(({ role, environment, name }) => [role, environment, name].join('/'));

function matcherOf(query: Query): (task: Task) => boolean {
  const { role, environment, jobName } = query;
  const [isJob, isId, isStatus, isInstance, isHost] = [
    among(namesIn(query)),
    among(query.taskIds),
    among(query.statuses),
    among(query.instanceIds),
    among<string | undefined>(query.slaveHosts),
  ] as const;
  return ({ config: { job, spec }, id, status, instance, host }) =>
    (!role?.trim() || spec.role === role) &&
    (environment === undefined || spec.environment === environment) &&
    (jobName === undefined || spec.name === jobName) &&
    isJob(job) &&
    isId(id) &&
    isStatus(status) &&
    isInstance(instance) &&
    isHost(host);
}

/** The fewest tasks that hold every match. It resumes by key, so the tables may change under it. */
function* candidatesOf({ tables, indexes, ledger }: TaskSource, query: Query): Generator<Task[]> {
  const { role, environment, jobName, taskIds = [], slaveHosts = [], statuses = [] } = query;
  const jobs =
    role && environment && jobName ? [`${role}/${environment}/${jobName}`] : namesIn(query);
  const isByHost =
    ledger && slaveHosts.length > 0 && statuses.length > 0 && statuses.every(isOnHost);
  if (taskIds.length > 0) {
    for (const id of new Set(taskIds)) {
      const task = indexes.task(id);
      yield task ? [task] : [];
    }
    return;
  }
  if (jobs.length === 0 && !isByHost)
    return yield* slices((limit, afterKey) => tables.tasks.take(limit, afterKey));
  for (const name of new Set(jobs.length > 0 ? jobs : slaveHosts)) {
    // A chance to pause, since there may be many names with no task.
    yield [];
    yield* slices((limit, afterKey) => {
      const holder = jobs.length > 0 ? indexes.jobs.get(name) : ledger?.host(name);
      return holder?.tasks.take(limit, afterKey).map((key) => tables.tasks.get(key)!) ?? [];
    });
  }
}

function* slices(take: (limit: number, afterKey: number) => Task[]): Generator<Task[]> {
  for (
    let some = take(ROWS_PER_SLICE, 0);
    some.length > 0;
    some = take(ROWS_PER_SLICE, some.at(-1)!.key)
  ) {
    yield some;
  }
}

/** Oldest first, within each job or host that is named. */
export async function findTasks<V>(
  source: TaskSource,
  query: Query,
  view: (task: Task) => V,
): Promise<V[]> {
  const pace = pacer(source.clock);
  const matches = matcherOf(query);
  await pace();
  const { limit = 0 } = query;
  let { offset = 0 } = query;
  const found: V[] = [];
  for (const some of candidatesOf(source, query)) {
    const rest = pace();
    if (rest) await rest;
    for (const { key } of some) {
      const paused = pace();
      if (paused) await paused;
      const task = source.tables.tasks.get(key);
      if (!task || !matches(task) || offset-- > 0) continue;
      if (found.push(view(task)) === limit) return found;
      if (found.length > MAX_TASKS) {
        invalid(`More than ${MAX_TASKS} tasks match; narrow the query, or use offset and limit.`);
      }
    }
  }
  return found;
}
