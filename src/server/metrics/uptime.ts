/** How long a job's instances were up, down by the platform's doing, or out of reach. */
import type { Status } from '../../model/status.ts';
import type { Task, TaskEvent } from '../../model/task.ts';

export interface Window {
  readonly fromMs: number;
  readonly toMs: number;
}

/** Milliseconds, summed over instances. */
export type Times = Record<'up' | 'down' | 'unreachable', number>;
type Phase = keyof Times | 'excluded';

function phaseAfter(status: Status, was: Phase): Phase {
  switch (status) {
    case 'RUNNING':
      return 'up';
    case 'PARTITIONED':
      return 'unreachable';
    case 'LOST':
    case 'DRAINING':
    case 'PREEMPTING':
      return 'down';
    case 'KILLED':
      return was === 'excluded' ? was : 'down';
    case 'PENDING':
    case 'ASSIGNED':
    case 'STARTING':
      return was === 'down' ? was : 'excluded';
    case 'INIT':
    case 'THROTTLED':
    case 'FINISHED':
    case 'FAILED':
    case 'RESTARTING':
    case 'KILLING':
      return 'excluded';
  }
}

/** Replays tasks, which must come by instance and then oldest first. */
export class UptimeReplay {
  readonly times: Times = { up: 0, down: 0, unreachable: 0 };
  readonly #window: Window;
  #instance = -1;
  #phase: Phase = 'excluded';
  #sinceMs = 0;

  constructor(window: Window) {
    this.#window = window;
  }

  /** Time after an instance's last task has ended does not count: nobody wants it to run. */
  add(task: Task, isCurrent: boolean): void {
    if (task.instance !== this.#instance) {
      this.#instance = task.instance;
      this.#phase = 'excluded';
      this.#sinceMs = this.#window.fromMs;
    }
    this.#replay(task.event);
    if (isCurrent) this.#passTo(this.#window.toMs);
  }

  #replay({ status, atMs, previous }: TaskEvent): void {
    // Most tasks have run since before the window, and then their past does not matter.
    if (previous && (status !== 'RUNNING' || atMs > this.#window.fromMs)) this.#replay(previous);
    this.#passTo(atMs);
    this.#phase = phaseAfter(status, this.#phase);
  }

  #passTo(atMs: number): void {
    const untilMs = Math.min(atMs, this.#window.toMs);
    if (untilMs <= this.#sinceMs) return;
    if (this.#phase !== 'excluded') this.times[this.#phase] += untilMs - this.#sinceMs;
    this.#sinceMs = untilMs;
  }
}
