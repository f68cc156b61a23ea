/** Takes slots for many tasks of one request, for a preemption or a gap. A gang gets all or none. */
import { countOf } from '../../model/ranges.ts';
import { SortedSet } from '../../model/sorted-set.ts';
import type { Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { countWaiting, type Request, waitingTasks } from '../queue/request.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { apply } from './apply.ts';
import { groupsOf } from './groups.ts';
import type { Slot } from './slot.ts';
import { type Cost, costOf, type Goal, tasksOf, type Victim } from './victims.ts';

/** A gang with `within` compares this many groups of hosts that would do. */
const GROUPS_COMPARED = 5;
/** It tries no further group once it has tried this many slots. */
const MAX_SLOTS_TRIED = 1000;

/** A way to make room. It may remember what it has taken, so each try needs a new one. */
export interface Way {
  readonly goal: Goal;
  /** `only` holds the keys of the only tasks that may be victims. */
  test(entry: HostEntry, only?: ReadonlySet<number>): Slot | undefined;
  /**
   * Displaces the victims and holds the room for `task`. Returns all who were displaced, or
   * undefined if that could not be done.
   */
  take(slot: Slot, task: Task): readonly Task[] | undefined;
}

interface Option {
  readonly slot: Slot;
  readonly place: number;
}

/**
 * Gives the tasks a slot each, the best first, as far as there are any. `slots` has the first that
 * each host offers; a host may give several. Call in a transaction.
 */
export function takeBest(tasks: readonly Task[], slots: readonly Slot[], way: Way): Slot[] {
  const compare = (a: Slot, b: Slot): number => way.goal.compare(a.cost, b.cost);
  const options = new SortedSet<Option>((a, b) => compare(a.slot, b.slot) || a.place - b.place);
  const byHost = new Map<string, Option>();
  const offer = (option: Option): void => {
    options.add(option);
    byHost.set(option.slot.entry.host.name, option);
  };
  slots.forEach((slot, place) => offer({ slot, place }));

  const left = new Set(tasks);
  const taken: Slot[] = [];
  for (let best = options.first(); best && left.size > 0; best = options.first()) {
    options.delete(best);
    // The slots taken since it was found count against limits and budgets.
    const slot = way.test(best.slot.entry);
    if (!slot) continue;
    if (compare(slot, best.slot) > 0) {
      offer({ ...best, slot });
      continue;
    }
    const [next] = left;
    const task = slot.owner && left.has(slot.owner) ? slot.owner : next!;
    const displaced = way.take(slot, task);
    if (!displaced) continue;
    left.delete(task);
    taken.push(slot);
    // A gang that was stopped frees room on its other hosts too.
    for (const host of new Set([slot.entry.host.name, ...displaced.map((each) => each.host!)])) {
      const old = left.size > 0 && byHost.get(host);
      if (!old) continue;
      options.delete(old);
      const again = way.test(old.slot.entry);
      if (again) offer({ ...old, slot: again });
    }
  }
  return taken;
}

/**
 * Takes a slot for every member, in one transaction, or none. Room that is free is a slot with no
 * victims. The members' holds expire together. `newWay` is told which slots the try may want.
 */
export function takeForGang(
  cluster: Cluster,
  request: Request,
  slots: readonly Slot[],
  newWay: (wanted: readonly Slot[]) => Way,
): Slot[] | undefined {
  const { store, tables, indexes } = cluster;
  const { unserved, preempting } = waitingTasks(cluster, request, countWaiting(cluster, request));
  const members = [...unserved, ...preempting];
  const job = indexes.job(request.config.job);
  // Its tasks are about to be replaced.
  if (!job || job.unapplied.length > 0 || members.length !== countOf(job.intent)) return undefined;
  const holds = () => members.flatMap(({ key }) => tables.holds.get(key) ?? []);
  const tryWith = (some: readonly Slot[], way: Way): Slot[] => {
    apply(cluster, { releases: holds() });
    return takeBest(members, some, way);
  };

  const { goal } = newWay([]);
  const plans: { group: readonly Slot[]; found: Slot[]; cost: Cost }[] = [];
  let tried = 0;
  for (const group of rankedGroups(request, slots, members.length, goal)) {
    const found = store.rehearse(() => tryWith(group, newWay(group)));
    if (found.length === members.length)
      plans.push({ group, found, cost: costOf(found.flatMap(({ victims }) => victims)) });
    tried += found.length;
    if (plans.length === GROUPS_COMPARED || tried >= MAX_SLOTS_TRIED) break;
  }
  const [best] = plans.sort((a, b) => goal.compare(a.cost, b.cost));
  if (!best) return undefined;

  const commit = (some: readonly Slot[], way: Way): Slot[] | undefined =>
    undoneUnless(cluster, () => {
      const taken = tryWith(some, way);
      if (taken.length < members.length) return undefined;
      const held = holds().filter((hold) => hold.kind === 'preemption');
      const expiresAtMs = held.reduce((most, hold) => Math.max(most, hold.expiresAtMs), 0);
      apply(cluster, { holds: held.map((hold) => ({ ...hold, expiresAtMs })) });
      return taken;
    });
  const { found, group } = best;
  const hosts = new Set(found.map(({ entry }) => entry));
  // A gang that is stopped frees hosts that the first try did not need.
  const useful = group.filter(
    ({ entry, victims }) => hosts.has(entry) || victims.some((v) => v.gang),
  );
  return commit(useful, sparing(newWay(found), found)) ?? commit(group, newWay(group));
}

/**
 * Takes the victims of `found` again, the dearest first. Those free the most room, which may make
 * the cheaper ones needless.
 */
function sparing(way: Way, found: readonly Slot[]): Way {
  const only = new Set(found.flatMap(({ victims }) => victims.flatMap(tasksOf).map((t) => t.key)));
  const isFree = ({ count }: Cost): number => Number(count === 0);
  return {
    goal: { ...way.goal, compare: (a, b) => isFree(b) - isFree(a) || way.goal.compare(b, a) },
    test: (entry) => way.test(entry, only),
    take: (slot, task) => way.take(slot, task),
  };
}

/** The sets of hosts that the gang may share, the one that seems best first. */
function rankedGroups(
  { config }: Request,
  slots: readonly Slot[],
  members: number,
  goal: Goal,
): (readonly Slot[])[] {
  const groups = groupsOf(config, slots).filter(
    (group) => group.reduce((sum, slot) => sum + slot.mostMembers, 0) >= members,
  );
  if (groups.length === 1) return groups;
  const estimate = (group: readonly Slot[]): Victim[] => {
    const cheapest = group.toSorted((a, b) => goal.compare(a.cost, b.cost)).slice(0, members);
    const victims = cheapest.flatMap((slot) => slot.victims);
    return [...new Map(victims.map((v) => [v.gang ? v.task.config : v.task, v])).values()];
  };
  // With fewer hosts than members, the first slots do not show all that it would cost.
  const lacking = (group: readonly Slot[]): number => Math.max(0, members - group.length);
  return groups
    .map((group) => ({ group, cost: costOf(estimate(group)) }))
    .sort((a, b) => lacking(a.group) - lacking(b.group) || goal.compare(a.cost, b.cost))
    .map(({ group }) => group);
}

class Undone extends Error {}

/** A transaction that is undone if `work` returns nothing. */
export function undoneUnless<T>({ store }: Cluster, work: () => T | undefined): T | undefined {
  try {
    return store.transact(() => {
      const result = work();
      if (result === undefined) throw new Undone();
      return result;
    });
  } catch (error) {
    if (error instanceof Undone) return undefined;
    throw error;
  }
}
