import { awaits, type Hold, type InstanceHold } from '../../model/hold.ts';
import { wantedConfig } from '../../model/intent.ts';
import { stopBudgetMs } from '../../model/job.ts';
import { tally } from '../../model/maps.ts';
import { combine, type Room, type Usage } from '../../model/room.ts';
import { isStopping } from '../../model/status.ts';
import type { Config, Task } from '../../model/task.ts';
import { mayPreempt } from '../../model/tiers.ts';
import type { Cluster } from '../cluster.ts';
import type { Request } from '../queue/request.ts';
import type { Siblings } from '../rules/rule.ts';
import { passes } from '../rules/rules.ts';
import { aheadOf, couldEverHold } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Budgets } from './budgets.ts';
import { type Cost, chooseVictims, costOf, type Victim } from './victims.ts';

/** A way to make room for one task of a request. */
export interface Slot {
  readonly request: Request;
  readonly entry: HostEntry;
  readonly victims: readonly Victim[];
  /** Tasks that are stopping already, whose room it counts on. */
  readonly leaving: readonly Task[];
  /** Room that less important instances must give up. */
  readonly releases: readonly Hold[];
  /** The task that must get the slot, because room that it holds is part of it. */
  readonly owner: Task | undefined;
  readonly cost: Cost;
}

export interface SlotOptions {
  readonly budgets: Budgets;
  /** By default, those in the ledger. */
  readonly siblings?: Siblings;
  /** The keys of the only tasks that may be stopped. */
  readonly only?: ReadonlySet<number>;
  readonly hasRoomElsewhere?: (task: Task) => boolean;
  /** Told when an SLA kept a task from being a victim. Time alone can change that. */
  readonly onProtected?: () => void;
}

/** Whether preemption is on, and any task in the cluster is outranked by one of this configuration. */
export function hasAnyVictim({ settings, ledger }: Cluster, config: Config): boolean {
  return settings.preemptionEnabled && ledger.shares.hasVictimsFor(ledger.demandOf(config));
}

/** The cheapest way to make room on one host, as things are now. */
export function slotOn(
  cluster: Cluster,
  request: Request,
  entry: HostEntry,
  { siblings, budgets, only, hasRoomElsewhere, onProtected }: SlotOptions,
): Slot | undefined {
  const { ledger } = cluster;
  const { config, demand: ours, sticky } = request;
  if (entry.link !== 'up' || (sticky && sticky.host !== entry.host.name)) return undefined;
  siblings ??= ledger.siblingsOf(config.job);
  if (!couldEverHold(entry, ours, siblings)) return undefined;
  const need = withPromises(cluster, entry, config);
  if (!need) return undefined;

  const usage = entry.usage.copy();
  const { owner, outranked: holds } = takeHolds(cluster, request, entry, usage);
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
      else candidates.push({ task, demand, overBudget, stranded: !hasRoomElsewhere?.(task) });
    }
  }
  // `couldEverHold` has passed the other checks.
  const isAllowed = (free: Room): boolean => {
    const room = need === ours.need ? free : combine(free, combine(need, ours.need, -1), -1);
    return passes(ours.roomChecks, { host: entry.host, room, siblings });
  };
  const victims = chooseVictims(entry.host, usage, need, candidates, isAllowed);
  if (!victims) return undefined;
  for (const { task, demand } of victims) usage.add(demand.need, task.gpus, -1);
  const releases = holds.filter((hold) => {
    usage.add(hold.need, hold.gpus, 1);
    const isNeeded = !isAllowed(usage.roomOn(entry.host));
    if (isNeeded) usage.add(hold.need, hold.gpus, -1);
    return isNeeded;
  });
  return { request, entry, victims, leaving, releases, owner, cost: costOf(victims) };
}

/**
 * Subtracts from `usage` the instance holds that the request could use: one of its own tasks', and
 * any that it outranks.
 */
function takeHolds(
  { ledger, tables }: Cluster,
  { config, demand, sticky }: Request,
  entry: HostEntry,
  usage: Usage,
): { owner: Task | undefined; outranked: InstanceHold[] } {
  let owner: Task | undefined;
  const outranked: InstanceHold[] = [];
  for (const hold of entry.holds) {
    if (hold.kind !== 'instance') continue;
    const task = tables.tasks.get(hold.key)!;
    const isInRequest = sticky ? sticky.task === task.key : task.lineage.home === undefined;
    if (!owner && task.config === config && task.status === 'PENDING' && isInRequest) owner = task;
    else if (hold.config.job !== config.job && mayPreempt(demand, ledger.demandOf(hold.config)))
      outranked.push(hold);
    else continue;
    usage.add(hold.need, hold.gpus, -1);
  }
  return { owner, outranked };
}

/**
 * Stopping an unreachable task frees nothing, and a job gains nothing by stopping its own tasks.
 */
function canBeStopped(task: Task, by: Config): boolean {
  return task.status !== 'PARTITIONED' && task.config.job !== by.job;
}

/** It has taken so long to stop that no new hold should count on it. */
function isStuck({ clock, settings }: Cluster, { config, event }: Task): boolean {
  return clock.now() - event.atMs >= stopBudgetMs(config.spec) + settings.reservationMs;
}

function wantsItsRoomBack({ indexes }: Cluster, entry: HostEntry, task: Task): boolean {
  if (task.outgoing || entry.holds.some((hold) => awaits(hold, task))) return false;
  const { job } = indexes.entryOf(task.config);
  return job !== undefined && wantedConfig(job, task.instance) !== undefined;
}

/**
 * The task's need plus all that is promised to others on the host, or undefined if both need GPUs.
 */
function withPromises({ ledger }: Cluster, entry: HostEntry, config: Config): Room | undefined {
  const preempting = entry.holds.flatMap((hold) => (hold.kind === 'preemption' ? hold.config : []));
  let need = ledger.demandOf(config).need;
  for (const other of [...preempting, ...aheadOf(ledger, entry, config)]) {
    const promised = ledger.demandOf(other).need;
    // Which GPUs will come free is not known, so a promise of one blocks them all.
    if (promised.gpu > 0 && need.gpu > 0) return undefined;
    need = combine(need, promised, 1);
  }
  return need;
}
