/** Lets each batch task finish when the scheduler expects it to. One with no estimate runs on. */
import { DAY } from '../../model/clock.ts';
import { isLongRunning } from '../../model/job.ts';
import type { Task } from '../../model/task.ts';
import type { Cluster } from '../../scheduler/cluster.ts';
import type { IdealHosts } from './ideal-hosts.ts';
import type { VirtualTime } from './time.ts';

/** A day short of the simulation's horizon, so that what the last end sets off can come to rest. */
export const ENDS_WITHIN_MS = 6 * DAY;
/** Playing out a backlog of any length could take longer than a simulation may. */
export const MAX_ENDS = 20_000;

export class BatchEnds {
  /** How many tasks have finished, and when the latest did. */
  count = 0;
  latestMs = -Infinity;
  /** The jobs with a task that runs on for want of an estimate. */
  readonly unknown = new Set<string>();
  readonly #cluster: Cluster;
  readonly #time: VirtualTime;
  readonly #hosts: IdealHosts;
  #lastDueMs = 0;
  #isAnyTooLate = false;

  constructor(cluster: Cluster, time: VirtualTime, hosts: IdealHosts) {
    this.#cluster = cluster;
    this.#time = time;
    this.#hosts = hosts;
  }

  /** Whether a task runs on because of one of the two bounds. */
  get isCutShort(): boolean {
    return this.#isAnyTooLate || this.count >= MAX_ENDS;
  }

  /** No task will finish after this. */
  get lastDueMs(): number {
    return this.count < MAX_ENDS ? this.#lastDueMs : this.latestMs;
  }

  /** Until this is called, no task ends by itself. */
  begin(): void {
    const { tasks } = this.#cluster.tables;
    const untilMs = this.#time.nowMs + ENDS_WITHIN_MS;
    for (const task of tasks.all()) if (task.status === 'RUNNING') this.#plan(task, untilMs);
    tasks.watch('applied', (before, after) => {
      if (after?.status === 'RUNNING' && before?.status !== 'RUNNING') this.#plan(after, untilMs);
    });
  }

  #plan(task: Task, untilMs: number): void {
    if (isLongRunning(task.config.spec)) return;
    const { nowMs } = this.#time;
    const { expectedMs: endMs, isGuess } = this.#cluster.estimates.endOf(task, nowMs);
    if (isGuess) this.unknown.add(task.config.job);
    else if (endMs > untilMs) this.#isAnyTooLate = true;
    else {
      this.#lastDueMs = Math.max(this.#lastDueMs, Math.ceil(endMs));
      this.#time.timer(Math.max(0, endMs - nowMs), () => this.#finish(task));
    }
  }

  #finish({ key, id, host }: Task): void {
    const { tables, ledger } = this.#cluster;
    if (tables.tasks.get(key)?.status !== 'RUNNING' || ledger.host(host!)?.link !== 'up') return;
    // Those of one instant all end, so that the bound does not part a gang.
    if (this.count >= MAX_ENDS && this.#time.nowMs > this.latestMs) return;
    this.count++;
    this.latestMs = this.#time.nowMs;
    this.#hosts.report(host!, id, 'TASK_FINISHED');
  }
}
