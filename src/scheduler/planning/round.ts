/** One round of preemption: searches, and the claims of what they find, in the queue's order. */
import { ensure } from '../../model/maps.ts';
import type { Cluster } from '../cluster.ts';
import { countWaiting, type Request } from '../queue/request.ts';
import { Claims } from './claim.ts';
import { type Contender, TurnOrder } from './order.ts';
import { search, searchForGang } from './search.ts';
import { type Slot, shapeOf } from './slot.ts';
import type { TurnCounts } from './turns.ts';

export const CLAIMS_PER_STEP = 50;

/** Once it has tested this many hosts for gangs in vain, a round leaves further gangs to the next. */
const MAX_WASTED_TESTS = 30_000;

export class Round {
  /** The contenders for which room was found. */
  readonly matched = new Set<Contender>();
  /** The contenders for which an SLA ruled out a victim. */
  readonly heldBack = new Set<Contender>();
  /** Slots that have been found and not yet claimed. */
  unclaimed: Slot[] = [];
  hasClaimed = false;
  /** Every slot was claimed on the host where it was found. */
  isAllUsed = true;
  /** The hosts that were tested for gangs in vain. */
  wastedTests = 0;
  readonly putOff = new Set<Contender>();
  readonly #cluster: Cluster;
  readonly #claims: Claims;
  /** For each shape of gang that has failed, whether an SLA had a part in that. */
  readonly #hopeless = new Map<string, boolean>();

  constructor(cluster: Cluster, claims = new Claims(cluster)) {
    this.#cluster = cluster;
    this.#claims = claims;
  }

  *run(contenders: readonly Contender[]): Generator<void, void> {
    const order = new TurnOrder(this.#cluster, contenders);
    while (!order.isOver) {
      const gang = order.takeGang();
      yield* gang ? this.#serveGang(gang, order) : this.#serveTasks(order);
      if (gang) yield;
    }
  }

  *#serveTasks(order: TurnOrder): Generator<void, void> {
    const claims = this.#claims;
    const startedAt = this.#cluster.clock.elapsed();
    const { slots, counts, heldBack } = yield* search(this.#cluster, order);
    this.#report(counts, startedAt);
    for (const contender of heldBack) this.heldBack.add(contender);
    const usedBefore = claims.takenAsFound;
    this.unclaimed = gangVictimsFirst(slots);
    while (this.unclaimed.length > 0) {
      const some = this.unclaimed.splice(0, CLAIMS_PER_STEP);
      const refused = this.#cluster.store.transact(() => claims.claimAll(some));
      this.hasClaimed ||= refused.length < some.length;
      yield;
    }
    this.isAllUsed &&= claims.takenAsFound - usedBefore === slots.length;
  }

  *#serveGang(contender: Contender, order: TurnOrder): Generator<void, void> {
    const cluster = this.#cluster;
    const { request } = contender;
    const onProtected = (): void => void this.heldBack.add(contender);
    if (countWaiting(cluster, request) === 0) return;
    this.#claims.giveUpPart(request);
    const shape = shapeOf(cluster, request);
    if (this.#hopeless.get(shape)) onProtected();
    if (this.#hopeless.has(shape)) return;
    if (this.wastedTests >= MAX_WASTED_TESTS) return void this.putOff.add(contender);

    const startedAt = cluster.clock.elapsed();
    const { slots, tests, isComplete } = yield* searchForGang(cluster, contender, onProtected);
    const isServed = slots.length > 0 && this.#claims.claimGang(request, slots, onProtected);
    if (isServed) {
      order.promise(contender, countWaiting(cluster, request));
      this.hasClaimed = true;
    } else if (isComplete) {
      this.#hopeless.set(shape, this.heldBack.has(contender));
      this.wastedTests += tests;
    }
    const failed = tests - slots.length;
    const count = { attempts: 1, successful: Number(isServed), failed, unmatched: !isServed };
    this.#report(new Map([[contender, count]]), startedAt);
  }

  #report(counts: ReadonlyMap<Contender, TurnCounts>, startedAt: number): void {
    const { store, clock, observe } = this.#cluster;
    if (store.isRehearsing) return;
    for (const [contender, count] of counts) {
      if (count.successful > 0) this.matched.add(contender);
      observe({ type: 'preemption-turns', config: contender.request.config, ...count });
    }
    observe({ type: 'preemption-search', tookMs: clock.elapsed() - startedAt });
  }
}

/**
 * Each request keeps its turns, but spends the first on slots that stop a gang: the room of its
 * other members may then spare the rest.
 */
function gangVictimsFirst(slots: readonly Slot[]): Slot[] {
  const stopsGang = ({ victims }: Slot): number => Number(victims.some(({ gang }) => gang));
  const byRequest = new Map<Request, Slot[]>();
  for (const slot of slots.toSorted((a, b) => stopsGang(b) - stopsGang(a)).reverse())
    ensure(byRequest, slot.request, () => []).push(slot);
  return slots.map(({ request }) => byRequest.get(request)!.pop()!);
}
