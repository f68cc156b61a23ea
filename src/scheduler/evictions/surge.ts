/** Two copies of one instance: the outgoing task serves until its successor can. */
import { isOnHost, isStopping } from '../../model/status.ts';
import { type Config, type Lineage, NO_LINEAGE, type Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { changeStatus, createTask } from '../tasks/lifecycle.ts';

/** The instance must have no outgoing task yet. */
export function startBeside(
  cluster: Cluster,
  task: Task,
  config: Config,
  message: string,
  more: Partial<Lineage> = {},
): Task {
  cluster.tables.tasks.put({ ...task, outgoing: true });
  const lineage = { ...NO_LINEAGE, ancestor: task.id, ...more };
  return createTask(cluster, config, task.instance, lineage, message);
}

/** Makes an outgoing task current again, and stops the one that was to follow it. */
export function takeBack(cluster: Cluster, task: Task, message: string): void {
  const { tables, indexes } = cluster;
  const successor = indexes.entryOf(task.config).current[task.instance];
  if (successor && isOnHost(successor.status)) {
    const outgoing = { ...successor, outgoing: true };
    tables.tasks.put(outgoing);
    tables.tasks.put({ ...task, outgoing: false, eviction: undefined });
    if (!isStopping(outgoing.status)) changeStatus(cluster, outgoing, 'KILLING', { message });
  } else {
    if (successor) changeStatus(cluster, successor, 'KILLING');
    tables.tasks.put({ ...task, outgoing: false, eviction: undefined });
  }
}
