/** How the end of a task is put into words. */
import { constants } from 'node:os';
import { messageOf } from '../../model/errors.ts';
import {
  REASON_DISK,
  REASON_FALSE_START,
  REASON_MEMORY,
  type StatusUpdate,
} from '../../model/status.ts';
import { formatDuration, formatSize } from '../../model/units.ts';
import { liesOutsideJob } from './causes.ts';
import type { Outcome } from './run.ts';

/** A status, before it is given its task and time. */
export type Report = Omit<StatusUpdate, 'taskId' | 'delivery' | 'atMs'>;

const SIGNAL_BASE = 128;
export const COULD_NOT_START = 'Could not start: ';

export function endingOf(outcome: Outcome): Report {
  switch (outcome.kind) {
    case 'exited': {
      const { exitCode } = outcome;
      if (exitCode === 0) return { state: 'TASK_FINISHED', exitCode };
      const message = `Exited with code ${exitCode}${usualMeaning(exitCode)}.`;
      return { state: 'TASK_FAILED', exitCode, message };
    }
    case 'signalled':
      return {
        state: 'TASK_FAILED',
        exitCode: SIGNAL_BASE + constants.signals[outcome.signal],
        message: `Killed by ${outcome.signal}, which Boreal did not send.`,
      };
    case 'stopped':
      return {
        state: 'TASK_KILLED',
        exitCode: outcome.exitCode,
        message: outcome.forced ? 'It outlasted stop.grace, so it got SIGKILL.' : undefined,
      };
    case 'never-started':
      return outcome.cause === undefined
        ? falseStart("the host's disk may be full")
        : couldNotStart(outcome.cause);
    case 'vanished':
      return { state: 'TASK_LOST', message: 'Its processes vanished and left no exit code.' };
  }
}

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

/** A shell cannot tell death by a signal from the same code given to `exit`, hence "usually". */
function usualMeaning(exitCode: number): string {
  if (exitCode === 126) return ', which usually means that a program is not executable';
  if (exitCode === 127) return ', which usually means that a program was not found';
  const signal = Object.entries(constants.signals).find(([, n]) => n === exitCode - SIGNAL_BASE);
  return signal ? `, which usually means death by ${signal[0]}` : '';
}
