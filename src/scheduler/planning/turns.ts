/** How requests take turns at a pool of hosts. It is generic in both. */
import { ensure } from '../../model/maps.ts';
import { SortedSet } from '../../model/sorted-set.ts';

export const TESTS_PER_STEP = 200;

export interface Rules<G, H, S> {
  hostsFor(request: G): readonly H[];
  test(request: G, host: H): S | undefined;
  /** Stands in for `test` at a request's first turn. Its slot is only compared, and never taken. */
  estimate?(request: G, host: H): S | undefined;
  /** Negative if `a` is the cheaper. */
  compare(a: S, b: S): number;
  take(request: G, slot: S): void;
}

export interface TurnCounts {
  attempts: number;
  successful: number;
  failed: number;
  /** It ran out of hosts, and lost its remaining turns. */
  unmatched: boolean;
}

interface Option<H, S> {
  readonly host: H;
  readonly slot: S;
  readonly place: number;
}

/**
 * Each turn takes the request's cheapest slot on a host that no earlier turn has taken. A request
 * tests each host once, at its first turn, and again only the one that it is about to take. Yields
 * whenever it has done a step's worth of work.
 */
export function* takeTurns<G, H, S>(
  sequence: Iterable<G>,
  rules: Rules<G, H, S>,
): Generator<void, Map<G, TurnCounts>> {
  const counts = new Map<G, TurnCounts>();
  const optionsOf = new Map<G, SortedSet<Option<H, S>>>();
  const taken = new Set<H>();
  let tests = 0;

  function* survey(request: G, count: TurnCounts): Generator<void, SortedSet<Option<H, S>>> {
    const options = new SortedSet<Option<H, S>>(
      (a, b) => rules.compare(a.slot, b.slot) || a.place - b.place,
    );
    for (const [place, host] of rules.hostsFor(request).entries()) {
      if (taken.has(host)) continue;
      const slot = rules.estimate ? rules.estimate(request, host) : rules.test(request, host);
      if (slot === undefined) count.failed++;
      else options.add({ host, slot, place });
      if (++tests % TESTS_PER_STEP === 0) yield;
    }
    return options;
  }

  function* cheapest(request: G, options: SortedSet<Option<H, S>>): Generator<void, S | undefined> {
    for (let option = options.first(); option; option = options.first()) {
      options.delete(option);
      if (taken.has(option.host)) continue;
      if (++tests % TESTS_PER_STEP === 0) yield;
      // Slots taken since the survey count against limits and budgets, so this one may now cost
      // more.
      const slot = rules.test(request, option.host);
      if (slot === undefined) continue;
      if (rules.compare(slot, option.slot) <= 0) {
        taken.add(option.host);
        return slot;
      }
      options.add({ ...option, slot });
    }
    return undefined;
  }

  for (const request of sequence) {
    const count = ensure(counts, request, () => ({
      attempts: 0,
      successful: 0,
      failed: 0,
      unmatched: false,
    }));
    if (count.unmatched) continue;
    count.attempts++;
    const options = optionsOf.get(request) ?? (yield* survey(request, count));
    optionsOf.set(request, options);
    const slot = yield* cheapest(request, options);
    if (slot === undefined) count.unmatched = true;
    else {
      count.successful++;
      rules.take(request, slot);
    }
  }
  return counts;
}
