/** Which tasks to stop on one host. */
import type { HostFacts } from '../../model/host.ts';
import { covers, type Room, sizeOf, type Usage } from '../../model/room.ts';
import type { Task } from '../../model/task.ts';
import { compareRank, type Rank } from '../../model/tiers.ts';
import type { Demand } from '../rules/demand.ts';

export interface Victim {
  readonly task: Task;
  readonly demand: Demand;
  /** Stopping it would take its job below its SLA. */
  readonly overBudget: boolean;
  /** No other host has room for it. */
  readonly stranded: boolean;
}

/** What it costs to stop a set of victims. Each part matters more than all that follow. */
export interface Cost {
  readonly overBudget: number;
  /** The rank of the most important victim. */
  readonly rank: Rank | undefined;
  readonly loss: number;
}

/**
 * A fixed cost for each victim, about a tenth of a core, so that one large task is stopped rather
 * than two small ones.
 */
const LOSS_PER_VICTIM = 0.006;

/** One that would be left waiting costs twice as much as one that can start again at once. */
const lossOf = ({ demand, stranded }: Victim): number =>
  (sizeOf(demand.need) + LOSS_PER_VICTIM) * (stranded ? 2 : 1);

export function costOf(victims: readonly Victim[]): Cost {
  let overBudget = 0;
  let rank: Rank | undefined;
  let loss = 0;
  for (const victim of victims) {
    if (victim.overBudget) overBudget++;
    if (!rank || compareRank(victim.demand, rank) > 0) rank = victim.demand;
    loss += lossOf(victim);
  }
  return { overBudget, rank, loss };
}

export function compareCost(a: Cost, b: Cost): number {
  if (!a.rank || !b.rank) return a.loss - b.loss;
  return a.overBudget - b.overBudget || compareRank(a.rank, b.rank) || a.loss - b.loss;
}

/**
 * A set of candidates that makes room for `need` and from which none can be spared. It is empty
 * if the room is there already, and undefined if even all of them would not do.
 *
 * It starts from all of them and spares one at a time, most important first. Among equals,
 * sparing the largest first finds the least that will do, and sparing the smallest first finds the
 * fewest; the cheaper of the two is taken.
 */
export function chooseVictims(
  host: HostFacts,
  usage: Usage,
  need: Room,
  candidates: readonly Victim[],
  isAllowed: (free: Room) => boolean = () => true,
): Victim[] | undefined {
  const isEnough = (free: Room): boolean => covers(free, need) && isAllowed(free);
  if (isEnough(usage.roomOn(host))) return [];
  const withoutAny = usage.copy();
  for (const { task, demand } of candidates) withoutAny.add(demand.need, task.gpus, -1);
  if (!isEnough(withoutAny.roomOn(host))) return undefined;

  function spareInOrder(bySize: 1 | -1): Victim[] {
    const left = withoutAny.copy();
    const order = candidates.toSorted(
      (a, b) =>
        Number(b.overBudget) - Number(a.overBudget) ||
        compareRank(b.demand, a.demand) ||
        bySize * (sizeOf(a.demand.need) - sizeOf(b.demand.need)) ||
        Number(b.stranded) - Number(a.stranded) ||
        // The older has more work to lose.
        a.task.key - b.task.key,
    );
    return order.filter(({ task, demand }) => {
      left.add(demand.need, task.gpus, 1);
      if (isEnough(left.roomOn(host))) return false;
      left.add(demand.need, task.gpus, -1);
      return true;
    });
  }

  const least = spareInOrder(-1);
  const size = sizeOf(candidates[0]!.demand.need);
  if (candidates.every(({ demand }) => sizeOf(demand.need) === size)) return least;
  const fewest = spareInOrder(1);
  return compareCost(costOf(fewest), costOf(least)) < 0 ? fewest : least;
}
