/** The first stage of preemption: find slots. It stops nothing and writes nothing. */
import { ensure } from '../../model/maps.ts';
import type { Config } from '../../model/task.ts';
import { compareStanding } from '../../model/tiers.ts';
import type { Cluster } from '../cluster.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { Presence } from '../state/presence.ts';
import { Budgets } from './budgets.ts';
import { type Slot, slotOn } from './slot.ts';
import { fairSequence, type TurnCounts, takeTurns } from './turns.ts';
import { compareCost } from './victims.ts';

export interface Seeker {
  readonly config: Config;
  /** Its tasks that have waited out the delay and have no room held for them. */
  readonly candidates: number;
  /** The key of the oldest of them. */
  readonly oldest: number;
  readonly hosts: readonly HostEntry[];
}

export interface Findings {
  /** At most one for each host. */
  readonly slots: Slot[];
  readonly counts: Map<Seeker, TurnCounts>;
  /** Those for whom an SLA ruled out a victim. */
  readonly heldBack: Set<Seeker>;
}

/** The more important go first. Equals take turns, the longest waiting first. */
function* sequenceOf({ ledger, settings }: Cluster, seekers: readonly Seeker[]): Generator<Seeker> {
  const levels: Seeker[][] = [];
  const demands = new Map(seekers.map((seeker) => [seeker, ledger.demandOf(seeker.config)]));
  const above = (a: Seeker, b: Seeker): number => compareStanding(demands.get(b)!, demands.get(a)!);
  for (const seeker of seekers.toSorted((a, b) => above(a, b) || a.oldest - b.oldest)) {
    const level = levels.at(-1);
    if (level && above(level[0]!, seeker) === 0) level.push(seeker);
    else levels.push([seeker]);
  }
  for (const level of levels) {
    const turns = level.map((seeker) => [seeker, seeker.candidates] as const);
    yield* fairSequence(turns, settings.preemptionBatchSize);
  }
}

/** Yields between steps, during which the cluster may change: the claim checks each slot again. */
export function* search(cluster: Cluster, seekers: readonly Seeker[]): Generator<void, Findings> {
  const { ledger, indexes } = cluster;
  const slots: Slot[] = [];
  const heldBack = new Set<Seeker>();
  const budgets = new Budgets(cluster);
  const promised = new Map<string, Presence>();

  const counts = yield* takeTurns<Seeker, HostEntry, Slot>(sequenceOf(cluster, seekers), {
    hostsFor: (seeker) => seeker.hosts,
    test(seeker, entry) {
      const { config } = seeker;
      if (!indexes.pending.has(config)) return undefined;
      const placed = ledger.siblingsOf(config.job);
      const coming = promised.get(config.job)?.siblings;
      return slotOn(cluster, config, entry, {
        siblings: coming ? (name, value) => placed(name, value) + coming(name, value) : placed,
        budgets,
        onProtected: () => heldBack.add(seeker),
      });
    },
    compare: (a, b) => compareCost(a.cost, b.cost),
    take({ config }, slot) {
      slots.push(slot);
      ensure(promised, config.job, () => new Presence()).add(slot.entry, 1);
      for (const { task } of slot.victims) budgets.spend(task);
    },
  });
  return { slots, counts, heldBack };
}
