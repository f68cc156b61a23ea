import { type Cancel, type Clock, HOUR } from '../model/clock.ts';

/**
 * Does one small, bounded piece of work, and returns when it next has some: `NOW`, a time, or
 * `NEVER` unless something changes. It is called after every change, so doing nothing must be cheap.
 */
export type Activity = (nowMs: number) => number;

export const NOW = 0;
export const NEVER = Infinity;

/** How long the loop keeps the thread before requests and messages get their turn. */
const SLICE_MS = 3;

/** Runs the activities in turn until none has work. It owns the scheduler's only timer. */
export class WorkLoop {
  readonly #clock: Clock;
  readonly #mustPause: () => boolean;
  readonly #failed: (error: unknown) => void;
  #activities: readonly Activity[] = [];
  #state: 'idle' | 'due' | 'running' | 'woken' | 'stopped' = 'idle';
  #timer: { readonly atMs: number; readonly cancel: Cancel } | undefined;

  /** Whoever makes `mustPause` false again must call `wake`. */
  constructor(clock: Clock, mustPause: () => boolean, failed: (error: unknown) => void) {
    this.#clock = clock;
    this.#mustPause = mustPause;
    this.#failed = failed;
  }

  start(activities: readonly Activity[]): void {
    this.#activities = activities;
    this.wake();
  }

  stop(): void {
    this.#state = 'stopped';
    this.#timer?.cancel();
  }

  readonly wake = (): void => {
    if (this.#state === 'running') this.#state = 'woken';
    if (this.#state !== 'idle') return;
    this.#state = 'due';
    this.#clock.soon(() => {
      try {
        if (this.#state === 'due') this.#slice();
      } catch (error) {
        this.stop();
        this.#failed(error);
      }
    });
  };

  #slice(): void {
    const endsAt = this.#clock.elapsed() + SLICE_MS;
    let nextMs = NOW;
    while (nextMs === NOW && !this.#mustPause()) {
      nextMs = this.#round();
      // Checked after the round, so that a slice gets something done however slow the machine.
      if (this.#clock.elapsed() >= endsAt) break;
    }
    if (this.#state === 'stopped') return;
    this.#state = 'idle';
    if (nextMs !== NOW) this.#sleepUntil(nextMs);
    else if (!this.#mustPause()) this.wake();
  }

  #round(): number {
    this.#state = 'running';
    const nowMs = this.#clock.now();
    let nextMs = NEVER;
    for (const activity of this.#activities) nextMs = Math.min(nextMs, activity(nowMs));
    // One activity's change may be work for another that has already had its turn.
    return this.#state !== 'running' || nextMs <= nowMs ? NOW : nextMs;
  }

  #sleepUntil(wantedMs: number): void {
    // Timers overflow after 24 days.
    const atMs = Math.min(wantedMs, this.#clock.now() + HOUR);
    if (this.#timer && this.#timer.atMs <= atMs) return;
    this.#timer?.cancel();
    const cancel = this.#clock.after(Math.max(0, atMs - this.#clock.now()), () => {
      this.#timer = undefined;
      this.wake();
    });
    this.#timer = { atMs, cancel };
  }
}
