import { MINUTE } from '../../model/clock.ts';
import { ensure } from '../../model/maps.ts';
import { REASON_FALSE_START } from '../../model/status.ts';
import { type Config, exitedByItself, type Task } from '../../model/task.ts';
import type { Tables } from '../../store/tables.ts';

const REMEMBERED_MS = 10 * MINUTE;

const hasFailed = (task: Task): boolean =>
  task.status === 'FAILED' ? exitedByItself(task) : task.outcome?.reason === REASON_FALSE_START;

/** The hosts on which each configuration has just failed. One of them may be broken for that job alone. */
export class RecentFailures {
  /** When all the failures so far will have been forgotten. */
  forgottenAtMs = 0;
  /** When it last failed on each host, oldest first. */
  readonly #failures = new WeakMap<Config, Map<string, number>>();

  constructor({ tasks }: Tables) {
    // As an index it also sees the stored tasks. It ignores an undo, since it is only a preference.
    tasks.index((_, task) => {
      if (!task || !hasFailed(task)) return;
      const hosts = ensure(this.#failures, task.config, () => new Map<string, number>());
      hosts.delete(task.host!);
      hosts.set(task.host!, task.event.atMs);
      this.forgottenAtMs = Math.max(this.forgottenAtMs, task.event.atMs + REMEMBERED_MS);
    });
  }

  /** Oldest first. */
  hostsOf(config: Config, nowMs: number): string[] {
    const hosts = this.#failures.get(config);
    for (const [host, atMs] of hosts ?? []) if (nowMs - atMs >= REMEMBERED_MS) hosts!.delete(host);
    return [...(hosts?.keys() ?? [])];
  }
}
