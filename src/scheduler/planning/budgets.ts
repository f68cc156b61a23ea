import type { Job } from '../../model/intent.ts';
import { ensure } from '../../model/maps.ts';
import type { Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';

/** How many more instances each job can lose within its SLA, as a search goes on to choose victims. */
export class Budgets {
  readonly #cluster: Cluster;
  readonly #left = new Map<Job, number>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /**
   * How many tasks like this may be stopped. One that does not count towards its job's SLA always
   * may.
   */
  allowance(task: Task): number {
    const { indexes, availability, clock } = this.#cluster;
    const { job } = indexes.entryOf(task.config);
    if (!job?.policy.sla || !availability.matters(task, clock.now())) return Infinity;
    // Preemption cannot wait for a coordinator's answer, so it assumes a refusal.
    if (job.policy.sla.coordinator) return 0;
    return ensure(this.#left, job, () => {
      const { up, required } = availability.headcountOf(job, clock.now());
      return up - required;
    });
  }

  /** Call before the task changes. */
  spend(task: Task): void {
    const left = this.allowance(task);
    const { job } = this.#cluster.indexes.entryOf(task.config);
    if (job && left !== Infinity) this.#left.set(job, left - 1);
  }
}
