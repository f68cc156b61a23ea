import { nextDelayMs } from '../../model/backoff.ts';
import type { Random } from '../../model/clock.ts';
import { isLongRunning, type TaskSpec } from '../../model/job.ts';
import { enteredAtMs, exitedByItself, type Task } from '../../model/task.ts';
import type { Transition } from '../../model/transitions.ts';
import type { Settings } from '../settings.ts';

/** `failures` includes the one that has just happened. */
export function isRescheduled(
  when: Transition['reschedule'],
  spec: Pick<TaskSpec, 'kind' | 'maxFailures'>,
  failures: number,
): boolean {
  if (when === undefined) return false;
  if (when === 'always' || isLongRunning(spec)) return true;
  return when === 'ifFailuresAllow' && (spec.maxFailures === -1 || spec.maxFailures > failures);
}

function flapped(ended: Task, thresholdMs: number): boolean {
  const ranMs = ended.event.atMs - (enteredAtMs(ended, 'ASSIGNED') ?? 0);
  return exitedByItself(ended) && ranMs < thresholdMs;
}

/** How long the replacement of a task waits: one more back-off step for each flap in a row. */
export function penaltyAfterMs(ended: Task, settings: Settings, random: Random): number {
  return flapped(ended, settings.flappingThresholdMs)
    ? nextDelayMs(settings.flappingPenalty, ended.lineage.penaltyMs, random)
    : 0;
}
