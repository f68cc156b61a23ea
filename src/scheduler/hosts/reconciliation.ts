import { ensure } from '../../model/maps.ts';
import { isOnHost } from '../../model/status.ts';
import type { Cluster } from '../cluster.ts';
import { repeatTimeLimit } from '../tasks/lifecycle.ts';
import { type Activity, NOW } from '../work-loop.ts';

const ROWS_PER_STEP = 5000;
const HOSTS_PER_STEP = 100;

export type ReconciliationKind = 'explicit' | 'implicit';

/** Yields the time at which it should be resumed. */
type Run = Generator<number, void>;

/**
 * A periodic check, in addition to the comparison that every reconnection makes. An explicit run
 * asks about each task that should be on a host; an implicit run asks each host what it has. The
 * answers are ordinary status updates.
 */
export class Reconciliation {
  readonly #cluster: Cluster;
  readonly #schedule: Record<ReconciliationKind, { atMs: number; run?: Run; nextRunMs: number }>;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    const explicitMs = cluster.clock.now() + cluster.settings.reconcileInitialDelayMs;
    const implicitMs = explicitMs + cluster.settings.reconcileIntervalMs / 2;
    this.#schedule = {
      explicit: { atMs: explicitMs, nextRunMs: explicitMs },
      implicit: { atMs: implicitMs, nextRunMs: implicitMs },
    };
  }

  /** Starts a run now, in place of any of that kind that is under way. */
  start(kind: ReconciliationKind, batchSize = this.#cluster.settings.reconcileBatchSize): void {
    const cluster = this.#cluster;
    cluster.observe({ type: 'reconciliation', kind });
    this.#schedule[kind] = {
      atMs: NOW,
      run: kind === 'explicit' ? askAboutTasks(cluster, batchSize) : askHosts(cluster),
      nextRunMs: cluster.clock.now() + cluster.settings.reconcileIntervalMs,
    };
  }

  readonly step: Activity = (nowMs) =>
    Math.min(this.#advance('explicit', nowMs), this.#advance('implicit', nowMs));

  #advance(kind: ReconciliationKind, nowMs: number): number {
    const planned = this.#schedule[kind];
    if (planned.atMs > nowMs) return planned.atMs;
    const progress = planned.run?.next();
    if (!progress) this.start(kind);
    else if (progress.done)
      this.#schedule[kind] = { ...planned, atMs: planned.nextRunMs, run: undefined };
    else planned.atMs = progress.value;
    return NOW;
  }
}

function ask(cluster: Cluster, questions: ReadonlyMap<string, readonly string[]>): void {
  cluster.store.transact(() => {
    for (const id of [...questions.values()].flat())
      repeatTimeLimit(cluster, cluster.indexes.task(id)!);
    cluster.store.afterCommit(() => {
      for (const [host, taskIds] of questions) cluster.driver.reconcile(host, taskIds);
    });
  });
}

function* askAboutTasks(cluster: Cluster, batchSize: number): Run {
  let afterKey = 0;
  let asked = 0;
  for (;;) {
    const tasks = cluster.tables.tasks.take(ROWS_PER_STEP, afterKey);
    if (tasks.length === 0) return;
    const questions = new Map<string, string[]>();
    for (const { key, id, host, status } of tasks) {
      afterKey = key;
      // An ASSIGNED task's launch may still be on its way, and is repeated in any case.
      if (!host || !isOnHost(status) || status === 'ASSIGNED') continue;
      ensure(questions, host, () => []).push(id);
      if (++asked === batchSize) break;
    }
    if (questions.size > 0) ask(cluster, questions);
    const batchIsFull = asked === batchSize;
    if (batchIsFull) asked = 0;
    yield batchIsFull ? cluster.clock.now() + cluster.settings.reconcileBatchDelayMs : NOW;
  }
}

function* askHosts(cluster: Cluster): Run {
  let afterKey = 0;
  for (;;) {
    const hosts = cluster.tables.hosts.take(HOSTS_PER_STEP, afterKey);
    if (hosts.length === 0) return;
    afterKey = hosts.at(-1)!.key;
    ask(cluster, new Map(hosts.map((host) => [host.name, []])));
    yield cluster.clock.now() + cluster.settings.reconcileBatchDelayMs;
  }
}
