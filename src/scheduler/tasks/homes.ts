/** Where each instance of a sticky job lives. That outlasts its tasks, as the data on the host does. */
import type { Config, Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';

export function homeFor(
  { indexes }: Cluster,
  config: Config,
  instance: number,
): string | undefined {
  return config.spec.sticky ? indexes.entryOf(config).homes?.get(instance)?.host : undefined;
}

/** Call once the host has started the task: a launch that it refused has left nothing there. */
export function settleIn({ tables, indexes }: Cluster, { config, instance, host }: Task): void {
  const home = indexes.entryOf(config).homes?.get(instance);
  if (!host || home?.host === host) return;
  tables.homes.put({ key: home?.key ?? tables.homes.nextKey, job: config.job, instance, host });
}

/**
 * Forgets the home after a false start of the instance's first task, which left nothing on the
 * host.
 */
export function undoSettling({ tables, indexes }: Cluster, task: Task): void {
  const home = indexes.entryOf(task.config).homes?.get(task.instance);
  if (home && task.lineage.home === undefined && home.host === task.host) {
    tables.homes.delete(home.key);
  }
}

/** The host is gone for good, so the instances that were bound to it may go anywhere. */
export function evictHomes({ tables, indexes }: Cluster, host: string): void {
  for (const home of tables.homes.all()) {
    if (home.host !== host) continue;
    tables.homes.delete(home.key);
    const task = indexes.entryOf(home).current[home.instance];
    if (task?.lineage.home === host) {
      tables.tasks.put({ ...task, lineage: { ...task.lineage, home: undefined } });
    }
  }
}
