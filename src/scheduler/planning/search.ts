/** The first stage of preemption: find slots. It stops nothing and writes nothing. */
import { ensure } from '../../model/maps.ts';
import type { Cluster } from '../cluster.ts';
import { countWaiting } from '../queue/request.ts';
import { systemJobsDue } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { Presence } from '../state/presence.ts';
import { Budgets } from './budgets.ts';
import { roomElsewhere } from './elsewhere.ts';
import type { Contender, TurnOrder } from './order.ts';
import { type Slot, shapeOf, slotOn } from './slot.ts';
import { TESTS_PER_STEP, type TurnCounts, takeTurns } from './turns.ts';
import { compareCost } from './victims.ts';

export interface Findings {
  /** At most one for each host. */
  readonly slots: Slot[];
  readonly counts: Map<Contender, TurnCounts>;
  /** The contenders that may find more on hosts that have not changed, as when an SLA ruled out a victim. */
  readonly heldBack: Set<Contender>;
}

interface Outcome {
  readonly slot: Slot | undefined;
  /** An SLA ruled out a victim. */
  readonly isHeldBack: boolean;
}

type Tester = (contender: Contender, entry: HostEntry) => Outcome;

/** Tests a host once for all the requests of one shape. */
function sharedByShape(cluster: Cluster, test: Tester): Tester {
  const byShape = new Map<string, Map<HostEntry, Outcome>>();
  const byContender = new Map<Contender, Map<HostEntry, Outcome>>();
  const outcomesFor = ({ request }: Contender): Map<HostEntry, Outcome> =>
    ensure(byShape, shapeOf(cluster, request), () => new Map());
  return (contender, entry) => {
    // Room that is kept for someone may be open to one request and not to another.
    if (entry.holds.length > 0 || systemJobsDue(cluster.ledger, entry).length > 0)
      return test(contender, entry);
    return ensure(ensure(byContender, contender, outcomesFor), entry, () => test(contender, entry));
  };
}

/**
 * Gives turns until it is a gang's. Yields between steps, during which the cluster may change: the
 * claim checks each slot again.
 */
export function* search(cluster: Cluster, order: TurnOrder): Generator<void, Findings> {
  const { ledger } = cluster;
  const slots: Slot[] = [];
  const heldBack = new Set<Contender>();
  const budgets = new Budgets(cluster);
  const hasRoomElsewhere = roomElsewhere(ledger);
  const promised = new Map<string, Presence>();
  let hasStoppedBorrowers = false;

  function test({ request }: Contender, entry: HostEntry): Outcome {
    const { job } = request.config;
    const placed = ledger.siblingsOf(job);
    const coming = promised.get(job)?.siblings;
    let isHeldBack = false;
    const slot = slotOn(cluster, request, entry, {
      siblings: coming ? (name, value) => placed(name, value) + coming(name, value) : placed,
      budgets,
      hasRoomElsewhere,
      onProtected: () => (isHeldBack = true),
    });
    return { slot, isHeldBack };
  }

  const slotBy = (tester: Tester) => (contender: Contender, entry: HostEntry) => {
    if (countWaiting(cluster, contender.request) === 0) return undefined;
    const { slot, isHeldBack } = tester(contender, entry);
    // A host gives one slot in a search, so borrowers may be left there for the next, which follows at once.
    const isTooSoon = hasStoppedBorrowers && slot?.cost.rank && !slot.cost.rank.tier.borrowed;
    if (isHeldBack || isTooSoon) heldBack.add(contender);
    return isTooSoon ? undefined : slot;
  };

  const counts = yield* takeTurns<Contender, HostEntry, Slot>(order.untilGang(), {
    hostsFor: (contender) => contender.hosts,
    test: slotBy(test),
    estimate: slotBy(sharedByShape(cluster, test)),
    compare: (a, b) => compareCost(a.cost, b.cost),
    take(contender, slot) {
      const { config } = contender.request;
      order.promise(contender);
      slots.push(slot);
      if (slot.cost.rank?.tier.borrowed) hasStoppedBorrowers = true;
      ensure(promised, config.job, () => new Presence()).add(slot.entry, 1);
      for (const { task } of slot.victims) budgets.spend(task);
    },
  });
  return { slots, counts, heldBack };
}

/**
 * The first slot that each host offers a member. The contender's hosts are those that have changed
 * since the gang last failed: unless one of them has a slot, no others are tested.
 */
export function* searchForGang(
  cluster: Cluster,
  { request, hosts }: Contender,
  onProtected: () => void,
): Generator<void, { slots: Slot[]; tests: number; isComplete: boolean }> {
  const { ledger } = cluster;
  const hasRoomElsewhere = roomElsewhere(ledger);
  const options = { budgets: new Budgets(cluster), hasRoomElsewhere, onProtected };
  const slots: Slot[] = [];
  let tests = 0;
  function* test(some: readonly HostEntry[]): Generator<void, void> {
    for (const entry of some) {
      if (++tests % TESTS_PER_STEP === 0) yield;
      const slot = countWaiting(cluster, request) > 0 && slotOn(cluster, request, entry, options);
      if (slot) slots.push(slot);
    }
  }

  yield* test(hosts);
  if (slots.length === 0)
    return { slots, tests, isComplete: request.failedAt.preempt === undefined };
  const tested = new Set(hosts);
  yield* test(ledger.hosts().filter((entry) => !tested.has(entry)));
  return { slots: slots.sort((a, b) => a.entry.seat - b.entry.seat), tests, isComplete: true };
}
