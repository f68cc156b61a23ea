/** Where the members of a gang may go together: on hosts that share its `within`, and within its limits. */
import { valuesOf } from '../../model/constraints.ts';
import { withinOf } from '../../model/gang.ts';
import { ensure } from '../../model/maps.ts';
import type { Config } from '../../model/task.ts';
import type { Demand } from '../rules/demand.ts';
import { couldEverHold } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { Presence } from '../state/presence.ts';

interface OnHost {
  readonly entry: HostEntry;
}

/** One group for each value of the attribute, in the order given. Without `within`, all are one group. */
export function groupsOf<T extends OnHost>({ spec }: Config, all: readonly T[]): (readonly T[])[] {
  const within = withinOf(spec);
  if (within === undefined) return [all];
  const byValue = new Map<string, T[]>();
  for (const each of all) {
    for (const value of valuesOf(each.entry.host.attributes, within))
      ensure(byValue, value, () => []).push(each);
  }
  return [...byValue.values()];
}

/** The first `count` of these places that the job's limits allow together, or as many as they do. */
export function firstAllowed<T extends OnHost>(
  demand: Demand,
  places: readonly T[],
  count: number,
): T[] {
  if (!demand.isLiftedByJob) return places.slice(0, count);
  const presence = new Presence();
  const taken: T[] = [];
  for (const place of places) {
    if (taken.length === count) break;
    if (!couldEverHold(place.entry, demand, presence.siblings)) continue;
    presence.add(place.entry, 1);
    taken.push(place);
  }
  return taken;
}

/**
 * Places for all the members in the group that has them soonest. `places` are in order of `timeOf`.
 * Of those that come in time it takes the latest, so that room which is free now stays in use.
 */
export function soonestGroup<T extends OnHost>(
  config: Config,
  demand: Demand,
  places: readonly T[],
  count: number,
  timeOf: (place: T) => number,
): T[] | undefined {
  const [best] = groupsOf(config, places)
    .map((group) => ({ group, first: firstAllowed(demand, group, count) }))
    .filter(({ first }) => first.length === count)
    .sort((a, b) => timeOf(a.first.at(-1)!) - timeOf(b.first.at(-1)!));
  if (!best) return undefined;
  const atMs = timeOf(best.first.at(-1)!);
  const latest = firstAllowed(
    demand,
    best.group.filter((each) => timeOf(each) <= atMs).reverse(),
    count,
  );
  return latest.length === count ? latest : best.first;
}
