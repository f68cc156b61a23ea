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
