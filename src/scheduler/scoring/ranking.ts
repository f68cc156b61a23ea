/**
 * The order in which hosts are taken: the policy's, except that a service first prefers a host,
 * and then a rack, with fewer of its own instances.
 */
import { KINDS } from '../../model/kinds.ts';
import type { Config } from '../../model/task.ts';
import { fitsOn } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Ledger } from '../state/ledger.ts';
import type { Cost, Scorer } from './policies.ts';

/** A host's rank is its siblings times this, plus its cost, which is always less. */
const PER_SIBLING = 2 ** 24;
/** The rank of a host that can take no more in this pass. */
const FULL = Infinity;

interface Rack {
  /** A heap of seats. */
  readonly hosts: number[];
  siblings: number;
}

/** By seat. Only one pass is ever under way, so all share this. */
let ranks = new Float64Array(0);

function makeRanksFor(seats: number): void {
  if (ranks.length < seats) ranks = new Float64Array(seats);
}

const isAhead = (a: number, b: number): boolean => (ranks[a]! - ranks[b]! || a - b) < 0;
const siblingsAt = (seat: number): number => Math.floor(ranks[seat]! / PER_SIBLING);

/** Yields the best host for each of up to `count` tasks. Count each in the ledger before asking for the next. */
export function* bestHosts(
  { ledger, scorer }: { readonly ledger: Ledger; readonly scorer: Scorer },
  config: Config,
  seats: ArrayLike<number>,
  count: number,
): Generator<HostEntry, void> {
  const { need } = ledger.demandOf(config);
  const costAt = scorer.costOf(need);
  if (count === 1) {
    // Most passes replace one task, and for that only each rack's best host matters.
    const rack = bestRack(racksWithRoom(ledger, config, seats, costAt, 'best'));
    if (!rack) return;
    const entry = ledger.atSeat(rack.hosts[0]!);
    if (fitsOn(ledger, entry, config)) return yield entry;
  }

  const racks = racksWithRoom(ledger, config, seats, costAt, 'all');
  const { spreads } = KINDS[config.spec.kind];
  for (let rack = bestRack(racks); rack && count > 0; rack = bestRack(racks)) {
    const seat = rack.hosts[0]!;
    const entry = ledger.atSeat(seat);
    // The columns only narrow the choice; the rules decide. A veto cannot lift during a pass.
    const fits = fitsOn(ledger, entry, config);
    if (fits) {
      yield entry;
      count--;
      rack.siblings++;
    }
    const siblings = spreads ? siblingsAt(seat) + 1 : 0;
    const hasRoom = fits && ledger.columns.covers(seat, need);
    ranks[seat] = hasRoom ? siblings * PER_SIBLING + costAt(seat) : FULL;
    sink(rack.hosts, 0, seat);
  }
}

/** A job that does not spread sees one rack. */
function racksWithRoom(
  ledger: Ledger,
  config: Config,
  seats: ArrayLike<number>,
  costAt: Cost,
  keep: 'best' | 'all',
): Rack[] {
  const { columns } = ledger;
  const { need } = ledger.demandOf(config);
  const byRack = KINDS[config.spec.kind].spreads;
  const onHost = byRack ? ledger.presenceOf(config.job)?.onHost : undefined;
  const byNumber = Array<Rack | undefined>(byRack ? columns.racks : 1).fill(undefined);
  const racks: Rack[] = [];
  makeRanksFor(columns.seats);
  for (let i = 0; i < seats.length; i++) {
    const seat = seats[i]!;
    if (!columns.covers(seat, need)) continue;
    const number = byRack ? columns.rack(seat) : 0;
    const hosts = byNumber[number]?.hosts;
    ranks[seat] = costAt(seat);
    if (keep === 'best') {
      // Siblings only raise a host's rank, so they need not be counted for one that is behind.
      if (hosts && !isAhead(seat, hosts[0]!)) continue;
      ranks[seat]! += (onHost?.get(ledger.atSeat(seat)) ?? 0) * PER_SIBLING;
    }
    if (!hosts) racks.push((byNumber[number] = { hosts: [seat], siblings: 0 }));
    else if (keep === 'all') hosts.push(seat);
    else if (isAhead(seat, hosts[0]!)) hosts[0] = seat;
  }
  for (const [{ seat }, tasks] of onHost ?? []) {
    const rack = byNumber[columns.rack(seat)];
    if (rack) rack.siblings += tasks;
    if (keep === 'all') ranks[seat]! += tasks * PER_SIBLING;
  }
  racks.forEach(makeHeap);
  return racks;
}

function makeHeap({ hosts }: Rack): void {
  for (let i = (hosts.length >> 1) - 1; i >= 0; i--) sink(hosts, i, hosts[i]!);
}

function bestRack(racks: readonly Rack[]): Rack | undefined {
  let best: Rack | undefined;
  let least = FULL;
  for (const rack of racks) {
    const seat = rack.hosts[0]!;
    // The siblings on the host count first, and those in the rack break a tie.
    const crowding = siblingsAt(seat) * PER_SIBLING + rack.siblings;
    if (crowding < least || (best && crowding === least && isAhead(seat, best.hosts[0]!))) {
      best = rack;
      least = crowding;
    }
  }
  return best;
}

/** Puts `seat` into the heap at `at`, and lets it sink to its place. */
function sink(heap: number[], at: number, seat: number): void {
  for (let child = 2 * at + 1; child < heap.length; at = child, child = 2 * at + 1) {
    if (child + 1 < heap.length && isAhead(heap[child + 1]!, heap[child]!)) child++;
    if (isAhead(seat, heap[child]!)) break;
    heap[at] = heap[child]!;
  }
  heap[at] = seat;
}
