/** The first stage of preemption: find slots. It stops nothing and writes nothing. */
import { ensure } from '../../model/maps.ts';
import { compareRank } from '../../model/tiers.ts';
import type { Cluster } from '../cluster.ts';
import { countWaiting, type Request, waitingTasks } from '../queue/request.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { Presence } from '../state/presence.ts';
import { Budgets } from './budgets.ts';
import { roomElsewhere } from './elsewhere.ts';
import { type Slot, slotOn } from './slot.ts';
import { fairSequence, type TurnCounts, takeTurns } from './turns.ts';
import { compareCost } from './victims.ts';

/** A request in a search. */
export interface Contender {
  readonly request: Request;
  /** Its tasks that have waited out the delay and have no room held for them. */
  readonly candidates: number;
  /** The key of the oldest of them. */
  readonly oldest: number;
  readonly hosts: readonly HostEntry[];
}

/** The request's tasks that have been PENDING since `latestMs` or before get a turn each. */
export function contenderFor(
  cluster: Cluster,
  request: Request,
  hosts: readonly HostEntry[],
  latestMs: number,
): Contender {
  // One more turn than there are hosts shows that they have run out.
  const { unserved } = waitingTasks(cluster, request, hosts.length + 1);
  const candidates = unserved.filter((task) => task.event.atMs <= latestMs);
  return { request, candidates: candidates.length, oldest: candidates[0]?.key ?? 0, hosts };
}

export interface Findings {
  /** At most one for each host. */
  readonly slots: Slot[];
  readonly counts: Map<Contender, TurnCounts>;
  /** The contenders for which an SLA ruled out a victim. */
  readonly heldBack: Set<Contender>;
}

/** The more important go first. Equals take turns, the longest waiting first. */
function* sequenceOf(
  { settings }: Cluster,
  contenders: readonly Contender[],
): Generator<Contender> {
  const levels: Contender[][] = [];
  const above = (a: Contender, b: Contender): number =>
    compareRank(b.request.demand, a.request.demand);
  for (const contender of contenders.toSorted((a, b) => above(a, b) || a.oldest - b.oldest)) {
    const level = levels.at(-1);
    if (level && above(level[0]!, contender) === 0) level.push(contender);
    else levels.push([contender]);
  }
  for (const level of levels) {
    const turns = level.map((contender) => [contender, contender.candidates] as const);
    yield* fairSequence(turns, settings.preemptionBatchSize);
  }
}

/** Yields between steps, during which the cluster may change: the claim checks each slot again. */
export function* search(
  cluster: Cluster,
  contenders: readonly Contender[],
): Generator<void, Findings> {
  const { ledger } = cluster;
  const slots: Slot[] = [];
  const heldBack = new Set<Contender>();
  const budgets = new Budgets(cluster);
  const hasRoomElsewhere = roomElsewhere(ledger);
  const promised = new Map<string, Presence>();

  const counts = yield* takeTurns<Contender, HostEntry, Slot>(sequenceOf(cluster, contenders), {
    hostsFor: (contender) => contender.hosts,
    test(contender, entry) {
      const { request } = contender;
      const { config } = request;
      if (countWaiting(cluster, request) === 0) return undefined;
      const placed = ledger.siblingsOf(config.job);
      const coming = promised.get(config.job)?.siblings;
      return slotOn(cluster, request, entry, {
        siblings: coming ? (name, value) => placed(name, value) + coming(name, value) : placed,
        budgets,
        hasRoomElsewhere,
        onProtected: () => heldBack.add(contender),
      });
    },
    compare: (a, b) => compareCost(a.cost, b.cost),
    take({ request: { config } }, slot) {
      slots.push(slot);
      ensure(promised, config.job, () => new Presence()).add(slot.entry, 1);
      for (const { task } of slot.victims) budgets.spend(task);
    },
  });
  return { slots, counts, heldBack };
}
