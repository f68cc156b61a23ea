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
  /** A gang is one victim: all of its members stop, and those beside `task` free room too. */
  readonly gang?: { readonly size: number; readonly beside: Task[] };
}

/** The victim's tasks on its host. */
export const tasksOf = ({ task, gang }: Victim): Task[] => (gang ? [task, ...gang.beside] : [task]);

export function addUsage(usage: Usage, { task, demand, gang }: Victim, times: 1 | -1): void {
  usage.add(demand.need, task.gpus, times);
  for (const { gpus } of gang?.beside ?? []) usage.add(demand.need, gpus, times);
}

/** What it costs to stop a set of victims. Each part matters more than all that follow. */
export interface Cost {
  readonly overBudget: number;
  /** The rank of the most important victim. */
  readonly rank: Rank | undefined;
  readonly loss: number;
  /** How many there are. Only moves go by that. */
  readonly count: number;
}

/**
 * A fixed cost for each victim, about a tenth of a core, so that one large task is stopped rather
 * than two small ones.
 */
const LOSS_PER_VICTIM = 0.006;

const sizeLost = ({ demand, gang }: Victim): number =>
  (sizeOf(demand.need) + LOSS_PER_VICTIM) * (gang?.size ?? 1);

/** One that would be left waiting costs twice as much as one that can start again at once. */
const lossOf = (victim: Victim): number => sizeLost(victim) * (victim.stranded ? 2 : 1);

export function costOf(victims: readonly Victim[]): Cost {
  let overBudget = 0;
  let rank: Rank | undefined;
  let loss = 0;
  for (const victim of victims) {
    if (victim.overBudget) overBudget++;
    if (!rank || compareRank(victim.demand, rank) > 0) rank = victim.demand;
    loss += lossOf(victim);
  }
  return { overBudget, rank, loss, count: victims.length };
}

export function compareCost(a: Cost, b: Cost): number {
  if (!a.rank || !b.rank) return a.loss - b.loss;
  return a.overBudget - b.overBudget || compareRank(a.rank, b.rank) || a.loss - b.loss;
}

/** What makes one set of victims better than another. */
export interface Goal {
  /** Negative if `a` is the better. */
  compare(a: Cost, b: Cost): number;
  /** Negative if `a` is to be spared before `b`, whatever their sizes. */
  spareFirst(a: Victim, b: Victim): number;
}

/** For tasks that are stopped. */
export const LEAST_COST: Goal = {
  compare: compareCost,
  spareFirst: (a, b) =>
    Number(b.overBudget) - Number(a.overBudget) || compareRank(b.demand, a.demand),
};

/** For tasks that are moved. They lose no service, so their rank only settles a tie. */
export const FEWEST: Goal = {
  compare: (a, b) => a.count - b.count || compareCost(a, b),
  spareFirst: () => 0,
};

/**
 * A set of candidates that makes room for `need` and from which none can be spared. It is empty
 * if the room is there already, and undefined if even all of them would not do.
 *
 * It starts from all of them and spares one at a time. Among those that the goal ranks equal,
 * sparing the largest first finds the least that will do, and sparing the smallest first finds the
 * fewest; the better of the two is taken.
 */
export function chooseVictims(
  host: HostFacts,
  usage: Usage,
  need: Room,
  candidates: readonly Victim[],
  isAllowed: (free: Room) => boolean = () => true,
  goal: Goal = LEAST_COST,
): Victim[] | undefined {
  const isEnough = (free: Room): boolean => covers(free, need) && isAllowed(free);
  if (isEnough(usage.roomOn(host))) return [];
  const withoutAny = usage.copy();
  for (const victim of candidates) addUsage(withoutAny, victim, -1);
  if (!isEnough(withoutAny.roomOn(host))) return undefined;

  function spareInOrder(bySize: 1 | -1): Victim[] {
    const left = withoutAny.copy();
    const order = candidates.toSorted(
      (a, b) =>
        goal.spareFirst(a, b) ||
        bySize * (sizeLost(a) - sizeLost(b)) ||
        Number(b.overBudget) - Number(a.overBudget) ||
        Number(b.stranded) - Number(a.stranded) ||
        // The older has more work to lose.
        a.task.key - b.task.key,
    );
    return order.filter((victim) => {
      addUsage(left, victim, 1);
      if (isEnough(left.roomOn(host))) return false;
      addUsage(left, victim, -1);
      return true;
    });
  }

  const least = spareInOrder(-1);
  const size = sizeLost(candidates[0]!);
  if (candidates.every((victim) => sizeLost(victim) === size)) return least;
  const fewest = spareInOrder(1);
  return goal.compare(costOf(fewest), costOf(least)) < 0 ? fewest : least;
}
