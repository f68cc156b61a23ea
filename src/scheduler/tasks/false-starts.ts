/**
 * A false start is a task that failed before it ran anything, for a cause that lay outside its job:
 * its host's disk was full, or a registry did not answer. It is LOST, and so costs no attempt.
 */
import { nextDelayMs } from '../../model/backoff.ts';
import { REASON_FALSE_START, type StatusUpdate } from '../../model/status.ts';
import type { Lineage, Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';

/**
 * After this many in a row, the next counts as a failure: a server that never answers looks the
 * same as a mistyped address. With the usual back-off, that takes about half an hour.
 */
export const MAX_FALSE_STARTS = 20;

export function isForgiven({ lineage }: Task, { state, reason }: StatusUpdate): boolean {
  const isFalseStart = state === 'TASK_FAILED' && reason === REASON_FALSE_START;
  return isFalseStart && (lineage.falseStarts ?? 0) < MAX_FALSE_STARTS;
}

export const wasFalseStart = ({ status, outcome }: Task): boolean =>
  status === 'LOST' && outcome?.reason === REASON_FALSE_START;

/** If the host has reported a fault it gets no more tasks, so the next try needs no back-off. */
export function lineageAfterFalseStart(
  { ledger, settings, random }: Cluster,
  { id, host, lineage }: Task,
): Lineage {
  const isExplained = ledger.host(host!)?.host.fault !== undefined;
  return {
    ancestor: id,
    failures: lineage.failures,
    penaltyMs: isExplained ? 0 : nextDelayMs(settings.flappingPenalty, lineage.penaltyMs, random),
    falseStarts: (lineage.falseStarts ?? 0) + 1,
  };
}
