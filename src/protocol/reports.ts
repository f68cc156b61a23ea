/** The words for a task that could not start or broke a limit, which are the same on every driver. */
import { messageOf } from '../model/errors.ts';
import {
  REASON_DISK,
  REASON_FALSE_START,
  REASON_MEMORY,
  type StatusUpdate,
} from '../model/status.ts';
import { formatDuration, formatSize } from '../model/units.ts';
import { liesOutsideJob } from './causes.ts';

/** A status, before it is given its task and time. */
export type Report = Omit<StatusUpdate, 'taskId' | 'delivery' | 'atMs'>;

export const COULD_NOT_START = 'Could not start: ';

export function couldNotStart(cause: unknown): Report {
  const report = { state: 'TASK_FAILED', message: `${COULD_NOT_START}${causeOf(cause)}.` };
  return liesOutsideJob(cause) ? { ...report, reason: REASON_FALSE_START } : report;
}

/** For a cause that is known not to be the job's. */
export function falseStart(cause: string): Report {
  return { ...couldNotStart(cause), reason: REASON_FALSE_START };
}

export function causeOf(error: unknown): string {
  return (error as NodeJS.ErrnoException).code === 'E2BIG'
    ? 'the command and env together are more than this host allows; move some to a file'
    : messageOf(error).replace(/\.$/, '');
}

export function overLimit(what: 'memory' | 'disk', limitMib: number): Report {
  return {
    state: 'TASK_FAILED',
    reason: what === 'memory' ? REASON_MEMORY : REASON_DISK,
    message: `Task used more ${what} than requested. Its limit is ${formatSize(limitMib)}.`,
  };
}

export function overTime(limitMs: number): Report {
  const message = `It ran for longer than its timeLimit, ${formatDuration(limitMs)}, and was stopped.`;
  return { state: 'TASK_FAILED', message };
}
