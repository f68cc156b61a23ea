/** Finds out what a change would do by making it, with the real rules, in a transaction that is undone. */
import type { Job } from '../../model/intent.ts';
import { type Ranges, intersect } from '../../model/ranges.ts';
import { isStopping } from '../../model/status.ts';
import type { Config, Task } from '../../model/task.ts';
import { currentTasksOf } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { converge, unconverged } from '../jobs/convergence.ts';
import { placeGroup, redeemReservations } from '../planning/fit.ts';
import { FairQueue, type Queued } from '../queue/fair-queue.ts';
import { preemptAtHome, sendHome } from '../planning/homing.ts';
import { Claims } from '../planning/claim.ts';
import { seekerFor } from '../planning/preemptor.ts';
import { search } from '../planning/search.ts';
import { hasAnyVictim } from '../planning/slot.ts';
import { changeStatus } from '../tasks/lifecycle.ts';

/** Host tests that one rehearsal may spend on preemption, since it cannot be cut into slices. */
const MAX_PREEMPTION_TESTS = 30_000;

export interface Trial {
  readonly job: Job;
  /** Those of its unapplied instances to try. */
  readonly instances: Ranges;
}

/**
 * Plays out jobs that have just been applied until nothing more would happen, as if every task
 * stopped at once and the preemption delay had passed. Other waiting work is left out, except
 * that victims' replacements compete for the room that is left.
 * Call inside `store.rehearse`. Returns whom each new task, by key, would preempt.
 */
export function playOut(cluster: Cluster, trials: readonly Trial[]): Map<number, Task[]> {
  const { indexes, settings } = cluster;
  const claims = new Claims(cluster);
  for (const { job, instances } of trials) {
    converge(cluster, job, intersect(instances, unconverged(job)));
    const tasks = (): Task[] => currentTasksOf(indexes.entryOf(job.config), instances);
    endIfStopping(cluster, tasks());
    for (const task of tasks()) {
      if (task.status !== 'PENDING' || sendHome(cluster, task)) continue;
      if (task.lineage.home && settings.preemptionEnabled) preemptAtHome(cluster, task, claims);
    }
  }
  const configs = trials.map(({ job }) => job.config);
  placeFairly(cluster, configs);
  if (settings.preemptionEnabled) preemptFor(cluster, configs, claims);
  return claims.victimsOf;
}

function placeFairly(cluster: Cluster, configs: readonly Config[]): void {
  const { ledger, indexes, tables } = cluster;
  const queue = new FairQueue<Queued>(ledger.shares);
  for (const config of configs) {
    const order = indexes.pending.get(config)?.first();
    if (order !== undefined) queue.add({ config, demand: ledger.demandOf(config), order });
  }
  for (let turn = queue.next(); turn; turn = queue.next()) {
    const { group, tasks } = turn;
    queue.delete(group);
    const placed = placeGroup(cluster, group.config, ledger.eligible(group.demand), tasks);
    if (placed === tasks && indexes.pending.has(group.config)) {
      queue.add({ ...group, order: tables.tasks.nextKey });
    }
  }
}

function endIfStopping(cluster: Cluster, tasks: readonly (Task | undefined)[]): void {
  for (const task of tasks) {
    if (task && isStopping(task.status)) changeStatus(cluster, task, 'KILLED', { reported: true });
  }
}

function preemptFor(cluster: Cluster, configs: readonly Config[], claims: Claims): void {
  const { ledger, indexes } = cluster;
  const hosts = ledger.hosts();
  for (let tests = 0; tests < MAX_PREEMPTION_TESTS; ) {
    const seekers = configs
      .filter((config) => indexes.pending.has(config))
      .filter((config) => hasAnyVictim(cluster, config))
      .map((config) => seekerFor(cluster, config, hosts, Infinity))
      .filter(({ candidates }) => candidates > 0)
      .slice(0, Math.ceil(MAX_PREEMPTION_TESTS / Math.max(1, hosts.length)));
    const { slots } = runToEnd(search(cluster, seekers));
    if (claims.claimAll(slots).length === slots.length) {
      // A host's GPUs are promised to one task at a time, so there may be more once these are placed.
      if (!redeemAll(cluster, configs)) break;
      const displaced = [...claims.victimsOf.values()].flat().map(({ config }) => config);
      placeFairly(cluster, [...new Set([...configs, ...displaced])]);
    }
    tests += seekers.length * hosts.length;
  }
  redeemAll(cluster, configs);
}

/** Ends the victims of these groups and hands over their room. Returns whether any was handed over. */
function redeemAll(cluster: Cluster, configs: readonly Config[]): boolean {
  const { ledger, tables } = cluster;
  const before = tables.reservations.size;
  const ours = tables.reservations.all().filter(({ config }) => configs.includes(config));
  for (const { awaited } of ours)
    endIfStopping(
      cluster,
      awaited.map((key) => tables.tasks.get(key)),
    );
  for (const { host } of ours) redeemReservations(cluster, ledger.host(host)!);
  return tables.reservations.size < before;
}

export function runToEnd<T>(steps: Generator<void, T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}
