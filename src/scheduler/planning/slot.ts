import { wantedConfig } from '../../model/intent.ts';
import { stopBudgetMs } from '../../model/job.ts';
import { tally } from '../../model/maps.ts';
import { isStopping } from '../../model/status.ts';
import type { Config, Task } from '../../model/task.ts';
import { mayPreempt } from '../../model/tiers.ts';
import type { Cluster } from '../cluster.ts';
import { gatheringAgainst } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { combine, covers, type Room } from '../../model/room.ts';
import { constraintVetoes, type Siblings } from '../rules/rules.ts';
import type { Budgets } from './budgets.ts';
import { type Cost, chooseVictims, costOf, type Victim } from './victims.ts';

/** A way to make room for one task of a group. */
export interface Slot {
  readonly config: Config;
  readonly entry: HostEntry;
  readonly victims: readonly Victim[];
  /** Tasks that are stopping already, whose room it counts on. */
  readonly leaving: readonly Task[];
  readonly cost: Cost;
}

export interface Circumstances {
  readonly siblings: Siblings;
  readonly budgets: Budgets;
  /** The keys of the only tasks that may be stopped. */
  readonly only?: ReadonlySet<number>;
  /** Told when an SLA kept a task from being a victim. Time alone can change that. */
  readonly onProtected?: () => void;
}

/** Whether preemption is on, and any task in the cluster is outranked by one of this group. */
export function hasAnyVictim({ settings, ledger }: Cluster, config: Config): boolean {
  return settings.preemptionEnabled && ledger.shares.hasVictimsFor(ledger.demandOf(config));
}

/** The cheapest way to make room on one host, as things are now. */
export function slotOn(
  cluster: Cluster,
  config: Config,
  entry: HostEntry,
  { siblings, budgets, only, onProtected }: Circumstances,
): Slot | undefined {
  const { ledger } = cluster;
  const ours = ledger.demandOf(config);
  if (entry.link !== 'up' || !covers(entry.capacity, ours.need)) return undefined;
  if (constraintVetoes(entry.host, ours, siblings).length > 0) return undefined;
  const need = withPromises(cluster, entry, config);
  if (!need) return undefined;

  const usage = entry.usage.copy();
  const leaving: Task[] = [];
  const candidates: Victim[] = [];
  const takenOfJob = new Map<string, number>();
  // Youngest first: those are the ones on which a job's budget is best spent.
  for (const task of ledger.tasksOn(entry).reverse()) {
    const demand = ledger.demandOf(task.config);
    const outranked = mayPreempt(ours, demand);
    if (isStopping(task.status)) {
      if (isStuck(cluster, task)) continue;
      if (!outranked && wantsItsRoomBack(cluster, entry, task)) continue;
      usage.add(demand.need, task.gpus, -1);
      leaving.push(task);
    } else if (outranked && canBeStopped(task, config) && (!only || only.has(task.key))) {
      const allowance = budgets.allowance(task);
      if (allowance !== Infinity) tally(takenOfJob, task.config.job);
      const overBudget = (takenOfJob.get(task.config.job) ?? 0) > allowance;
      // Only a higher tier may break an SLA; priority alone may not.
      if (overBudget && demand.tier.preemptible === ours.tier.preemptible) onProtected?.();
      else candidates.push({ task, demand, overBudget });
    }
  }
  const victims = chooseVictims(entry.host, usage, need, candidates);
  return victims && { config, entry, victims, leaving, cost: costOf(victims) };
}

/** A task out of reach frees nothing, and a job gains nothing by stopping its own. */
function canBeStopped(task: Task, by: Config): boolean {
  return task.status !== 'PARTITIONED' && task.config.job !== by.job;
}

/** It has taken so long to stop that no new reservation should count on it. */
function isStuck({ clock, settings }: Cluster, { config, event }: Task): boolean {
  return clock.now() - event.atMs >= stopBudgetMs(config.spec) + settings.reservationMs;
}

function wantsItsRoomBack({ indexes }: Cluster, entry: HostEntry, task: Task): boolean {
  if (entry.reservations.some(({ awaited }) => awaited.includes(task.key))) return false;
  if (task.outgoing) return false;
  const { job } = indexes.entryOf(task.config);
  return job !== undefined && wantedConfig(job, task.instance) !== undefined;
}

/** The group's need with all that the host has been promised to, or undefined if they clash. */
function withPromises({ ledger }: Cluster, entry: HostEntry, config: Config): Room | undefined {
  const gathering = gatheringAgainst(ledger, entry, config);
  let need = ledger.demandOf(config).need;
  for (const reservation of entry.reservations) {
    if (reservation.kind === 'gathering' && reservation !== gathering) continue;
    const promised = ledger.demandOf(reservation.config).need;
    // A promise of any GPU holds them all.
    if (promised.gpu > 0 && need.gpu > 0) return undefined;
    need = combine(need, promised, 1);
  }
  return need;
}
