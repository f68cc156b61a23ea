import { valuesOf } from '../../model/constraints.ts';
import { ensure, tally } from '../../model/maps.ts';
import type { Siblings } from '../rules/rule.ts';
import type { HostEntry } from './host-entry.ts';

/** Where one job's tasks are, for its limits and for spreading it. */
export class Presence {
  readonly onHost = new Map<HostEntry, number>();
  /** Counted when an attribute is first asked about, and kept up from then on. */
  readonly #byAttribute = new Map<string, Map<string, number>>();

  add(entry: HostEntry, by: number): void {
    tally(this.onHost, entry, by);
    this.#byAttribute.forEach((counts, attribute) => count(counts, entry, attribute, by));
  }

  /** Call when a host's attributes change. */
  recount(): void {
    this.#byAttribute.clear();
  }

  readonly siblings: Siblings = (attribute, value) =>
    ensure(this.#byAttribute, attribute, this.#countAll).get(value) ?? 0;

  readonly #countAll = (attribute: string): Map<string, number> => {
    const counts = new Map<string, number>();
    for (const [entry, tasks] of this.onHost) count(counts, entry, attribute, tasks);
    return counts;
  };
}

function count(counts: Map<string, number>, entry: HostEntry, attribute: string, by: number): void {
  const values = valuesOf(entry.host.attributes, attribute);
  for (const value of values.length > 1 ? new Set(values) : values) tally(counts, value, by);
}
