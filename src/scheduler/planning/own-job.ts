/** Preemption within one job, whose instances differ in rank after an update of only some of them. */
import { valuesOf } from '../../model/constraints.ts';
import { wantedConfig } from '../../model/intent.ts';
import { rangeHolding } from '../../model/ranges.ts';
import { isStopping } from '../../model/status.ts';
import type { Config, Task } from '../../model/task.ts';
import { compareRank, mayPreempt } from '../../model/tiers.ts';
import { activeUpdateOf } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { limitsOf } from '../rules/limits.ts';
import type { Siblings } from '../rules/rule.ts';
import { couldEverHold } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Budgets } from './budgets.ts';

/**
 * Whether the instance is meant to stay as it is. One that is due to change is left to its update:
 * its replacement would preempt the next, and so roll out a release with no pacing and no watch.
 */
export function keepsItsRank({ indexes }: Cluster, { config, instance, outgoing }: Task): boolean {
  const entry = indexes.entryOf(config);
  if (outgoing || !entry.job || wantedConfig(entry.job, instance) !== config) return false;
  const { from = [], to = [] } = activeUpdateOf(entry) ?? {};
  return [from, to].every(
    (intent) => (rangeHolding(intent, instance)?.config ?? config) === config,
  );
}

interface Terms {
  readonly budgets: Budgets;
  readonly only?: ReadonlySet<number> | undefined;
  readonly onProtected?: (() => void) | undefined;
}

/**
 * The job's less important tasks that must go, from this host or others, before its limits allow one
 * more here, and its siblings without them. Some may be stopping already.
 */
export function placeUnderLimits(
  cluster: Cluster,
  config: Config,
  entry: HostEntry,
  before: Siblings,
  { budgets, only, onProtected }: Terms,
): { tasks: Task[]; siblings: Siblings } | undefined {
  const { ledger, indexes } = cluster;
  const ours = ledger.demandOf(config);
  const isOutranked = (other: { config: Config }): boolean =>
    mayPreempt(ours, ledger.demandOf(other.config));
  if (!ours.isLiftedByJob || !indexes.entryOf(config).job?.intent.some(isOutranked))
    return undefined;

  const tasks: Task[] = [];
  const has = ({ host }: HostEntry, attribute: string, value: string): boolean =>
    valuesOf(host.attributes, attribute).includes(value);
  const siblings: Siblings = (attribute, value) =>
    before(attribute, value) -
    tasks.filter(({ host }) => has(ledger.host(host!)!, attribute, value)).length;
  const isHere = ({ host }: Task): number => Number(host === entry.host.name);
  const inOrder = (a: Task, b: Task): number =>
    Number(isStopping(b.status)) - Number(isStopping(a.status)) ||
    compareRank(ledger.demandOf(a.config), ledger.demandOf(b.config)) ||
    isHere(b) - isHere(a) ||
    b.key - a.key;
  const mayGo = (task: Task): boolean =>
    task.config.job === config.job &&
    isOutranked(task) &&
    keepsItsRank(cluster, task) &&
    (isStopping(task.status) || (task.status !== 'PARTITIONED' && (only?.has(task.key) ?? true)));

  const hosts = [...(ledger.presenceOf(config.job)?.onHost.keys() ?? [])];
  let spent = 0;
  // The host's own limit first: a task that leaves the host leaves its rack too.
  const limits = limitsOf(config.spec).sort(
    (a, b) => Number(b.attribute === 'host') - Number(a.attribute === 'host'),
  );
  for (const { attribute, limit } of limits) {
    for (const value of valuesOf(entry.host.attributes, attribute)) {
      if (siblings(attribute, value) < limit) continue;
      const candidates = hosts
        .filter((other) => other.link === 'up' && has(other, attribute, value))
        .flatMap((other) => ledger.tasksOn(other))
        // One whose own limit is looser could come straight back, and be preempted again for ever.
        .filter((task) => (task.config.spec.constraints[attribute]?.limit ?? Infinity) <= limit)
        .filter((task) => mayGo(task) && !tasks.includes(task));
      for (const task of candidates.sort(inOrder)) {
        if (siblings(attribute, value) < limit) break;
        const allowance = budgets.allowance(task);
        if (allowance <= spent) onProtected?.();
        else if (tasks.push(task) && allowance !== Infinity) spent++;
      }
    }
  }
  return couldEverHold(entry, ours, siblings) ? { tasks, siblings } : undefined;
}
