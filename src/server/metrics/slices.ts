/** Long walks, done a few milliseconds at a time so that requests and placement go on. */
import type { Cancel, Clock } from '../../model/clock.ts';
import { SLICE_MS } from '../../model/pacer.ts';

/** Yields wherever it may be paused. The state it reads can change at each pause. */
export type Work<T> = Generator<void, T, void>;

/** How many small steps to take between yields. */
export const STRIDE = 500;

interface Ending<T> {
  /** `busyMs` leaves out the pauses. */
  done(result: T, busyMs: number): void;
  failed(error: unknown): void;
}

/** The first slice runs at once. */
function runInSlices<T>(clock: Clock, work: Work<T>, ending: Ending<T>): Cancel {
  let busyMs = 0;
  let cancelled = false;
  const slice = (): void => {
    if (cancelled) return;
    const startedAt = clock.elapsed();
    let step: IteratorResult<void, T>;
    try {
      do step = work.next();
      while (!step.done && clock.elapsed() - startedAt < SLICE_MS);
    } catch (error) {
      return ending.failed(error);
    }
    busyMs += clock.elapsed() - startedAt;
    if (step.done) ending.done(step.value, busyMs);
    else clock.soon(slice);
  };
  slice();
  return () => {
    cancelled = true;
  };
}

export function resultInSlices<T>(clock: Clock, work: Work<T>): Promise<T> {
  return new Promise((done, failed) => void runInSlices(clock, work, { done, failed }));
}

/** Runs now and then at a fixed rate, whatever became of the last run. Runs never overlap. */
export function repeat<T>(
  clock: Clock,
  intervalMs: number,
  start: () => Work<T>,
  ending: Ending<T>,
): Cancel {
  let cancelTimer: Cancel;
  let cancelRun: Cancel;
  let running = false;
  const run = (): void => {
    cancelTimer = clock.after(intervalMs, run);
    if (running) return;
    running = true;
    cancelRun = runInSlices(clock, start(), {
      done(result, busyMs) {
        running = false;
        ending.done(result, busyMs);
      },
      failed(error) {
        running = false;
        ending.failed(error);
      },
    });
  };
  run();
  return () => {
    cancelTimer();
    cancelRun();
  };
}
