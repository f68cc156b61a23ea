/** How many instances each job with an SLA has up, kept current so that asking costs no recount. */
import type { Job } from '../../model/intent.ts';
import { SortedSet } from '../../model/sorted-set.ts';
import { isEnded } from '../../model/status.ts';
import { isHealthy, type Task } from '../../model/task.ts';
import type { Indexes } from '../../store/indexes.ts';
import type { Tables } from '../../store/tables.ts';

export interface Headcount {
  readonly up: number;
  readonly required: number;
  /** When the next healthy task will have run long enough to count. */
  readonly nextUpMs: number | undefined;
}

/** A healthy task is in `up` if it has been RUNNING since `horizonMs`, and otherwise in `young`. */
interface Tally {
  readonly forMs: number;
  horizonMs: number;
  active: number;
  up: number;
  readonly young: SortedSet<Task>;
}

function count(tally: Tally, task: Task | undefined, times: 1 | -1): void {
  if (!task || isEnded(task.status)) return;
  if (!task.outgoing) tally.active += times;
  if (!isHealthy(task)) return;
  if (task.event.atMs <= tally.horizonMs) tally.up += times;
  else if (times > 0) tally.young.add(task);
  else tally.young.delete(task);
}

export class Availability {
  readonly #indexes: Indexes;
  /** Made when a job is first asked about. */
  readonly #tallies = new Map<string, Tally>();

  constructor(tables: Tables, indexes: Indexes) {
    this.#indexes = indexes;
    tables.tasks.index((before, after) => {
      const tally = this.#tallies.size > 0 && this.#tallies.get((after ?? before)!.config.job);
      if (!tally) return;
      count(tally, before, -1);
      count(tally, after, 1);
    });
    tables.jobs.index((before, after) => {
      if (before && !after?.policy.sla) this.#tallies.delete(before.name);
    });
  }

  /** Whether stopping the task would leave its job with one instance fewer up. */
  matters(task: Task, nowMs: number, job = this.#indexes.entryOf(task.config).job): boolean {
    const { current, outgoing } = this.#indexes.entryOf(task.config);
    const twin = task.outgoing ? current[task.instance] : outgoing?.get(task.instance);
    return job !== undefined && isUp(task, job, nowMs) && !isUp(twin, job, nowMs);
  }

  headcountOf(job: Job, nowMs: number): Headcount {
    const { current, outgoing } = this.#indexes.entryOf(job.config);
    const { count: least, percentage = 0, for: forMs = 0 } = job.policy.sla ?? {};
    const tally = this.#tallyOf(job, forMs, nowMs);
    let { up } = tally;
    for (const task of outgoing?.values() ?? []) {
      if (isUp(task, job, nowMs) && isUp(current[task.instance], job, nowMs)) up--;
    }
    // One instance may always be stopped, or none could ever be moved.
    const required = Math.min(
      tally.active - 1,
      least ?? Math.ceil((tally.active * percentage) / 100),
    );
    const eldest = tally.young.first();
    return { up, required, nextUpMs: eldest && eldest.event.atMs + forMs };
  }

  #tallyOf(job: Job, forMs: number, nowMs: number): Tally {
    const horizonMs = nowMs - forMs;
    let tally = this.#tallies.get(job.name);
    if (tally?.forMs !== forMs || tally.horizonMs > horizonMs) {
      const young = new SortedSet<Task>((a, b) => a.event.atMs - b.event.atMs || a.key - b.key);
      tally = { forMs, horizonMs, active: 0, up: 0, young };
      const { current, outgoing } = this.#indexes.entryOf(job.config);
      for (const task of [...current, ...(outgoing?.values() ?? [])]) count(tally, task, 1);
      this.#tallies.set(job.name, tally);
    }
    tally.horizonMs = horizonMs;
    for (let task = tally.young.first(); task && task.event.atMs <= horizonMs; ) {
      tally.young.delete(task);
      tally.up++;
      task = tally.young.first();
    }
    return tally;
  }
}

function isUp(task: Task | undefined, job: Job, nowMs: number): boolean {
  return (
    task !== undefined && isHealthy(task) && nowMs - task.event.atMs >= (job.policy.sla?.for ?? 0)
  );
}
