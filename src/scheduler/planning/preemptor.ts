import { ensure } from '../../model/maps.ts';
import type { Config } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { waitingTasks } from './fit.ts';
import type { Group, Placer } from './placer.ts';
import { covers } from '../../model/room.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';
import { Claims, expireReservations } from './claim.ts';
import { type Seeker, search } from './search.ts';
import type { Slot } from './slot.ts';

const CLAIMS_PER_STEP = 50;

/** What a group's last search showed, so that the next need not show it again. */
interface Memory {
  /** Hosts that have not opened since this tick are known to be of no use. */
  uselessAt: number;
  revision: number;
  notBeforeMs: number;
}

const NOTHING_KNOWN = -1;

/** Decides when to search, and for whom, and then claims what the search found. */
export class Preemptor {
  readonly #cluster: Cluster;
  readonly #placer: Placer;
  readonly #memory = new WeakMap<Group, Memory>();
  /** Slots that have been found and not yet claimed. */
  #cache: Slot[] = [];
  #round: Generator<void, void> | undefined;
  #nextLookMs = NOW;
  #nextExpiryMs = NOW;
  #seen = { blockages: 0, tick: 0 };

  constructor(cluster: Cluster, placer: Placer) {
    this.#cluster = cluster;
    this.#placer = placer;
    cluster.tables.reservations.watch('applied', (_, after) => {
      this.#nextExpiryMs = Math.min(this.#nextExpiryMs, after?.expiresAtMs ?? NEVER);
    });
  }

  get cachedSlots(): number {
    return this.#cache.length;
  }

  readonly step: Activity = (nowMs) => {
    if (this.#nextExpiryMs <= nowMs) this.#nextExpiryMs = expireReservations(this.#cluster, nowMs);
    if (!this.#cluster.settings.preemptionEnabled) return this.#nextExpiryMs;
    try {
      return Math.min(this.#nextExpiryMs, this.#advance(nowMs));
    } catch (error) {
      this.#cluster.observe({ type: 'error', during: 'preemption', error });
      this.#cache = [];
      this.#round = undefined;
      this.#seen.blockages = this.#placer.blockages;
      this.#nextLookMs = nowMs + this.#cluster.settings.preemptionSearchIntervalMs;
      return this.#nextLookMs;
    }
  };

  #advance(nowMs: number): number {
    const { ledger, settings } = this.#cluster;
    if (this.#round) {
      if (this.#round.next().done) {
        this.#round = undefined;
        this.#nextLookMs = NOW;
      }
      return NOW;
    }
    if (this.#placer.blockages !== this.#seen.blockages) this.#nextLookMs = NOW;
    else if (ledger.tick !== this.#seen.tick) {
      this.#nextLookMs = Math.min(this.#nextLookMs, nowMs + settings.preemptionSearchIntervalMs);
    }
    this.#seen = { blockages: this.#placer.blockages, tick: ledger.tick };
    if (this.#nextLookMs > nowMs) return this.#nextLookMs;

    this.#nextLookMs = NEVER;
    const ready = this.#placer.blocked().filter((group) => {
      const atMs = this.#readyAtMs(group);
      if (atMs > nowMs) this.#nextLookMs = Math.min(this.#nextLookMs, atMs);
      return atMs <= nowMs;
    });
    if (ready.length === 0) return this.#nextLookMs;
    this.#round = this.#searchAndClaim(ready, nowMs);
    return NOW;
  }

  #memoryOf(group: Group): Memory {
    const memory = this.#memory.get(group) ?? {
      uselessAt: NOTHING_KNOWN,
      revision: 0,
      notBeforeMs: NOW,
    };
    this.#memory.set(group, memory);
    if (memory.revision !== group.revision) memory.uselessAt = NOTHING_KNOWN;
    memory.revision = group.revision;
    return memory;
  }

  #readyAtMs(group: Group): number {
    const { ledger, settings, indexes } = this.#cluster;
    const { config, demand } = group;
    const { uselessAt, notBeforeMs } = this.#memoryOf(group);
    if (uselessAt === ledger.tick || !ledger.shares.hasVictimsFor(demand)) return NEVER;
    if (indexes.pending.get(config)?.size === ledger.reservedFor(config)) return NEVER;
    if (notBeforeMs > this.#cluster.clock.now()) return notBeforeMs;
    const [oldest] = waitingTasks(this.#cluster, config, 1).unreserved;
    if (!oldest) return NEVER;
    return Math.max(oldest.event.atMs + settings.preemptionDelayMs, this.#hostsAwaitedUntilMs());
  }

  /** Hosts return to a new leader one by one, and the next may have room that costs nobody. */
  #hostsAwaitedUntilMs(): number {
    const { ledger, settings, startedAtMs } = this.#cluster;
    const isAwaited = (ledger.down.first()?.sinceMs ?? NEVER) <= startedAtMs;
    return isAwaited ? startedAtMs + settings.hostTimeoutMs / 3 : NOW;
  }

  *#searchAndClaim(groups: readonly Group[], nowMs: number): Generator<void, void> {
    const cluster = this.#cluster;
    const { ledger, settings, clock, store, observe } = cluster;
    const startedAt = clock.elapsed();
    const { tick } = ledger;
    const hosts = ledger.hosts();
    const openedSince = new Map<number, typeof hosts>();
    const seekers = new Map<Seeker, Memory>();
    for (const group of groups) {
      const memory = this.#memoryOf(group);
      const opened = ensure(openedSince, memory.uselessAt, (since) =>
        hosts.filter((entry) => entry.openedAt > since),
      );
      const pool = opened.filter((entry) => covers(entry.capacity, group.demand.need));
      seekers.set(
        seekerFor(cluster, group.config, pool, nowMs - settings.preemptionDelayMs),
        memory,
      );
      if (seekers.size % CLAIMS_PER_STEP === 0) yield;
    }

    const { slots, counts, heldBack } = yield* search(
      cluster,
      [...seekers.keys()].filter(({ candidates }) => candidates > 0),
    );
    for (const [{ config }, count] of counts)
      observe({ type: 'preemption-turns', config, ...count });
    observe({ type: 'preemption-search', tookMs: clock.elapsed() - startedAt });

    this.#cache = slots.slice();
    const claims = new Claims(cluster);
    let refused = 0;
    while (this.#cache.length > 0) {
      const some = this.#cache.splice(0, CLAIMS_PER_STEP);
      refused += store.transact(() => claims.claimAll(some)).length;
      yield;
    }

    // A host gives one slot in a search, so a search that got anywhere is followed by another.
    const progressed = refused < slots.length;
    // A host that was taken and then not used was kept from the others, and will not open by itself.
    const allUsed = claims.takenAsFound === slots.length;
    for (const [seeker, memory] of seekers) {
      const count = counts.get(seeker);
      const settled = count?.successful === 0 && allUsed && !heldBack.has(seeker);
      if (settled) memory.uselessAt = tick;
      memory.notBeforeMs = progressed ? NOW : clock.now() + settings.preemptionSearchIntervalMs;
    }
  }
}

/** The group's tasks that have been PENDING since `latestMs` or before get a turn each. */
export function seekerFor(
  cluster: Cluster,
  config: Config,
  hosts: Seeker['hosts'],
  latestMs: number,
): Seeker {
  // One more turn than there are hosts shows that they have run out.
  const { unreserved } = waitingTasks(cluster, config, hosts.length + 1);
  const candidates = unreserved.filter((task) => task.event.atMs <= latestMs);
  return { config, candidates: candidates.length, oldest: candidates[0]?.key ?? 0, hosts };
}
