/** How the end of a process is put into words. */
import { constants } from 'node:os';
import { couldNotStart, falseStart, type Report } from './reports.ts';

export type Outcome =
  /** A shell gives 128 + n for a command that died of signal n. */
  | { readonly kind: 'exited'; readonly exitCode: number }
  /** The wrapper itself was killed. */
  | { readonly kind: 'signalled'; readonly signal: NodeJS.Signals }
  /** It was asked to stop before it had ended. */
  | { readonly kind: 'stopped'; readonly exitCode?: number; readonly forced: boolean }
  | { readonly kind: 'never-started'; readonly cause?: string }
  | { readonly kind: 'vanished' };

const SIGNAL_BASE = 128;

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

/** A shell cannot tell death by a signal from the same code given to `exit`, hence "usually". */
function usualMeaning(exitCode: number): string {
  if (exitCode === 126) return ', which usually means that a program is not executable';
  if (exitCode === 127) return ', which usually means that a program was not found';
  const signal = Object.entries(constants.signals).find(([, n]) => n === exitCode - SIGNAL_BASE);
  return signal ? `, which usually means death by ${signal[0]}` : '';
}
