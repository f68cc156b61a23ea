/** Turns a host's status update into a task state and a message. */
import {
  REASON_DISK,
  REASON_EXECUTOR_UNREGISTERED,
  REASON_MEMORY,
  type Status,
  type StatusUpdate,
} from '../../model/status.ts';
import type { Condition } from '../../model/task.ts';

/** `unchanged`: a task that is being killed still holds its room, so its real end is awaited. */
export const REPORTED_STATES: ReadonlyMap<string, Status | 'unchanged'> = new Map([
  ['TASK_STAGING', 'STARTING'],
  ['TASK_STARTING', 'STARTING'],
  ['TASK_RUNNING', 'RUNNING'],
  ['TASK_FINISHED', 'FINISHED'],
  ['TASK_FAILED', 'FAILED'],
  ['TASK_KILLING', 'unchanged'],
  ['TASK_KILLED', 'KILLED'],
  ['TASK_LOST', 'LOST'],
  ['TASK_ERROR', 'LOST'],
  ['TASK_DROPPED', 'LOST'],
  ['TASK_GONE', 'LOST'],
  ['TASK_GONE_BY_OPERATOR', 'LOST'],
  ['TASK_UNREACHABLE', 'PARTITIONED'],
  ['TASK_UNKNOWN', 'PARTITIONED'],
]);

export function eventMessage(update: Pick<StatusUpdate, 'reason' | 'message'>): string | undefined {
  switch (update.reason) {
    case REASON_MEMORY:
      return update.message ?? 'Task used more memory than requested.';
    case REASON_DISK:
      return update.message ?? 'Task used more disk than requested.';
    case REASON_EXECUTOR_UNREGISTERED:
      // Its message means nothing to a user.
      return undefined;
    default:
      return update.message;
  }
}

export function conditionIn({ ready, message }: StatusUpdate): Condition | undefined {
  return ready === undefined && message === undefined ? undefined : { ready, message };
}
