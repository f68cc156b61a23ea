/** Keeps the batch tasks that run protected as far as their role's quota goes, and no further. */
import { RESOURCE_NAMES, type ResourceName } from '../../model/resources.ts';
import { isOnHost } from '../../model/status.ts';
import type { Config, Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';

const TASKS_PER_STEP = 1000;

/** It must come before placement, so that tasks that run get quota before those that wait. */
export function borrowing(cluster: Cluster): Activity {
  const { quotaUse, store } = cluster;
  return () => {
    if (quotaUse.unsettled.size === 0) return NEVER;
    const limited = new Set<string>();
    let left = TASKS_PER_STEP;
    for (const role of quotaUse.unsettled) {
      left -= store.transact(() => divideQuota(cluster, role, left));
      if (left <= 0) break;
      quotaUse.unsettled.delete(role);
      if (quotaUse.limitOf(role)) limited.add(role);
    }
    if (limited.size > 0) cluster.queue.rerank(limited);
    return left > 0 ? NEVER : NOW;
  };
}

/** Changes about `most` tasks at most, and returns how many. Call in a transaction. */
export function divideQuota(cluster: Cluster, role: string, most = TASKS_PER_STEP): number {
  const withdrawn = withdrawExcess(cluster, role, most);
  return withdrawn < most ? withdrawn + protect(cluster, role, most - withdrawn) : withdrawn;
}

/** The least important job gives quota back first, and its youngest tasks first. */
function withdrawExcess(cluster: Cluster, role: string, most: number): number {
  const { quotaUse } = cluster;
  const isShortOf = (config?: Config): boolean => {
    const free = quotaUse.freeOf(role);
    const isNeeded = (name: ResourceName): boolean => config?.spec.resources[name] !== 0;
    return free !== undefined && RESOURCE_NAMES.some((name) => free[name] < 0 && isNeeded(name));
  };
  if (!isShortOf()) return 0;
  let changed = 0;
  for (const config of quotaUse.configsOf(role, (_, use) => use.protected > 0).reverse()) {
    if (!isShortOf(config)) continue;
    const tasks = placedTasksOf(cluster, config).filter((task) => !task.borrowed);
    for (const task of tasks.sort((a, b) => b.key - a.key)) {
      if (!config.spec.gang && (changed >= most || !isShortOf(config))) break;
      cluster.tables.tasks.put({ ...task, borrowed: true });
      changed++;
    }
    if (changed >= most) break;
  }
  return changed;
}

/** The most important job gets quota first, and its oldest tasks first: they have most to lose. */
function protect(cluster: Cluster, role: string, most: number): number {
  const { quotaUse, tables } = cluster;
  if (quotaUse.borrowedBy(role).cpu === 0) return 0;
  const mayGain = (config: Config): boolean =>
    quotaUse.borrowersOf(config) !== undefined && quotaUse.coveredOf(config) > 0;
  let changed = 0;
  for (const config of quotaUse.configsOf(role, mayGain)) {
    const borrowers = quotaUse.borrowersOf(config);
    const covered = quotaUse.coveredOf(config);
    if (!borrowers || (config.spec.gang && covered < borrowers.size)) continue;
    const keys = borrowers.take(config.spec.gang ? Infinity : Math.min(covered, most - changed));
    for (const key of keys) tables.tasks.put({ ...tables.tasks.get(key)!, borrowed: false });
    changed += keys.length;
    if (changed >= most) break;
  }
  return changed;
}

function placedTasksOf({ indexes }: Cluster, config: Config): Task[] {
  const { current, outgoing } = indexes.entryOf(config);
  return [...current, ...(outgoing?.values() ?? [])].filter(
    (task): task is Task => task?.config === config && isOnHost(task.status),
  );
}
