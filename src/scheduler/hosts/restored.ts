/**
 * After a restore the hosts know more than the tables do. Until the operator has decided, tasks
 * that the backup does not know are left running, and nothing is placed, since that could duplicate
 * them.
 */
import { HOUR, SECOND } from '../../model/clock.ts';
import type { HeldTask } from '../../model/host.ts';
import { NONE, type Task } from '../../model/task.ts';
import type { Restore } from '../../store/tables.ts';
import type { Cluster } from '../cluster.ts';
import { restartPartlyFound } from '../tasks/gang.ts';
import { changeStatus, sendKill } from '../tasks/lifecycle.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';

/** Time for hosts that the backup does not know to connect. They retry more often than this. */
const NEWCOMERS_MS = 5 * SECOND;
/** Time for the last host that connects to report which tasks have ended there. */
const RECALL_MS = 2 * SECOND;
/** How far a host's clock may be behind the server's. */
const CLOCK_SKEW_MS = HOUR;

export const restoreOf = ({ tables }: Cluster): Restore | undefined => tables.restores.get(1);

export function isHeld(cluster: Cluster): boolean {
  const restore = restoreOf(cluster);
  return restore !== undefined && restore.unknownTasks !== 'kept';
}

/** For an operator, while a restore waits for a decision. */
export function restoreReminder(cluster: Cluster): string | undefined {
  const decision = restoreOf(cluster)?.unknownTasks ?? 'stopping';
  if (decision === 'stopping') return undefined;
  const meanwhile =
    decision === 'kept'
      ? 'tasks that the backup does not know are left alone'
      : 'nothing is placed';
  return `A restore is yet to be settled, so ${meanwhile}; run "boreal backup settle".`;
}

export function unlessHeld(cluster: Cluster, activity: Activity): Activity {
  return (nowMs) => (isHeld(cluster) ? NEVER : activity(nowMs));
}

const isUnknown = ({ indexes }: Cluster, host: string, taskId: string): boolean =>
  indexes.task(taskId)?.host !== host;

/** Kills processes that no live task accounts for, unless a restore may be the reason for that. */
export function killStray(cluster: Cluster, host: string, taskId: string): void {
  const decision = restoreOf(cluster)?.unknownTasks ?? 'stopping';
  if (decision === 'stopping' || !isUnknown(cluster, host, taskId)) sendKill(cluster, host, taskId);
}

/**
 * A task that was waiting in the backup may have been placed since. If so, records it on that host.
 */
function adopt(
  cluster: Cluster,
  taskId: string,
  found: Pick<Task, 'host' | 'ports' | 'gpus'>,
): void {
  const waiting = cluster.indexes.task(taskId);
  // Once placement has resumed, one member alone would leave its gang partly placed.
  if (waiting?.config.spec.gang && !isHeld(cluster)) return;
  if (waiting?.status === 'THROTTLED') changeStatus(cluster, waiting, 'PENDING');
  const task = cluster.indexes.task(taskId);
  if (task?.status !== 'PENDING') return;
  // It is protected a moment later if its role has quota for it.
  const placement = { ...found, borrowed: cluster.quotaUse.mayBorrow(task.config) };
  const message = 'Found on its host after a restore.';
  changeStatus(cluster, task, 'ASSIGNED', { message, placement });
}

/** Adopts what the host is running, and asks what has come and gone there since the backup. */
export function catchUpWith(cluster: Cluster, host: string, held: readonly HeldTask[]): void {
  for (const { taskId, ports, gpus } of held) adopt(cluster, taskId, { host, ports, gpus });
  const sinceMs = restoreOf(cluster)!.takenAtMs - CLOCK_SKEW_MS;
  cluster.store.afterCommit(() => cluster.driver.recall?.(host, sinceMs));
}

/** Call it before applying a host's report that a task has ended, or the task would run again. */
export function adoptEnded(cluster: Cluster, host: string, taskId: string): void {
  if (restoreOf(cluster)) adopt(cluster, taskId, { host, ports: NONE, gpus: NONE });
}

export function* unknownTasks(cluster: Cluster): Generator<{ id: string; host: string }> {
  for (const { host, link, strays } of cluster.ledger.withStrays) {
    if (link === 'lost') continue;
    for (const [id, { untilMs }] of strays) {
      if (untilMs === undefined && isUnknown(cluster, host.name, id)) yield { id, host: host.name };
    }
  }
}

export function keepUnknown(cluster: Cluster, restore: Restore): void {
  if (restore.unknownTasks === 'kept') return;
  cluster.tables.restores.put({ ...restore, unknownTasks: 'kept' });
  restartPartlyFound(cluster);
}

/** Kills the unknown tasks. If placement is still paused, it stays so until they have ended. */
export function stopUnknown(cluster: Cluster, restore: Restore): void {
  const { restores } = cluster.tables;
  if (isHeld(cluster)) restores.put({ ...restore, unknownTasks: 'stopping' });
  else restores.delete(restore.key);
  for (const { id, host } of unknownTasks(cluster)) sendKill(cluster, host, id);
}

/** Resumes placement once every host has reported or timed out, and none has an unknown task. */
export function restoreHold(cluster: Cluster): Activity {
  const { ledger, store, tables } = cluster;
  const earliestMs = cluster.startedAtMs + NEWCOMERS_MS;
  return (nowMs) => {
    if (!isHeld(cluster)) return NEVER;
    if (nowMs < earliestMs) return earliestMs;
    if (ledger.links.down > 0 || !unknownTasks(cluster).next().done) return NEVER;
    const lastUpMs = ledger
      .hosts()
      .reduce((last, { link, sinceMs }) => (link === 'up' ? Math.max(last, sinceMs) : last), 0);
    if (nowMs < lastUpMs + RECALL_MS) return lastUpMs + RECALL_MS;
    const restore = restoreOf(cluster)!;
    store.transact(() => {
      // With no decision made, unknown tasks on a host that connects later are still spared.
      if (restore.unknownTasks === 'undecided') return keepUnknown(cluster, restore);
      tables.restores.delete(restore.key);
      restartPartlyFound(cluster);
    });
    return NOW;
  };
}
