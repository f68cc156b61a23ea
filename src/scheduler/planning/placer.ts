import { ensure, tally } from '../../model/maps.ts';
import type { Config } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';
import { placeGroup, redeemReservations } from './fit.ts';
import { FairQueue, type Queued } from '../queue/fair-queue.ts';
import { couldEverHold, fitsOn } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { isEligible } from '../state/ledger.ts';
import { covers, mostOfEach, NO_ROOM } from '../../model/room.ts';
import { groupOf, type VetoCode, type VetoGroup } from '../rules/rules.ts';

const TASKS_PER_STEP = 100;
/** What testing this many hosts costs, as against placing one task, in bounding a step. */
const HOSTS_PER_TASK = { ranked: 500, surveyed: 20 };
/** With more opened hosts than this to remember, a group simply tries them all. */
const MAX_UNTRIED = 32;

/** The PENDING tasks of one configuration. They are alike, so they are matched once. */
export interface Group extends Queued {
  /** The hosts that might take one. With none, the group is blocked and costs nothing. */
  untried: 'all' | HostEntry[];
  /** Rises when hosts that did not change may be worth another look, because a limit has eased. */
  revision: number;
  /** When one of its tasks was last placed. */
  placedAtMs: number;
}

const isBlocked = (group: Group): boolean => group.untried !== 'all' && group.untried.length === 0;

/** The driver is asked only about hosts that would do, since asking sends it to get their room. */
function secured(
  { driver, ledger }: Cluster,
  config: Config,
  seats: ArrayLike<number>,
): ArrayLike<number> {
  if (!driver.secure) return seats;
  return Array.from(seats).filter((seat) => {
    const entry = ledger.atSeat(seat);
    return fitsOn(ledger, entry, config) && driver.secure?.(entry.host.name);
  });
}

/** Gives PENDING tasks hosts, in fair order. Nothing polls: a blocked group waits for a change. */
export class Placer {
  /** Rises whenever a task is found to be blocked. */
  blockages = 0;
  readonly #cluster: Cluster;
  readonly #groups = new Map<Config, Group>();
  /** Each group is in one of these. No known host could hold a dormant one, even if empty. */
  readonly #hopeful = new Set<Group>();
  readonly #dormant = new Set<Group>();
  readonly #queue: FairQueue<Group>;

  constructor(cluster: Cluster) {
    const { tables, indexes, ledger } = cluster;
    this.#cluster = cluster;
    this.#queue = new FairQueue(ledger.shares);
    for (const config of indexes.pending.keys()) this.#track(config);
    tables.hosts.watch('applied', (_, after) => {
      const entry = after && ledger.host(after.name);
      for (const group of this.#dormant) {
        if (!entry || !couldEverHold(entry, group.demand)) continue;
        this.#dormant.delete(group);
        this.#hopeful.add(group);
        this.blockages++;
      }
    });
    tables.tasks.watch('applied', (before, after) => {
      this.#cluster.nearestFit.onTaskChange(before, after);
      if (after?.status === 'PENDING') this.#track(after.config);
      if (before?.status === 'PENDING' && !indexes.pending.has(before.config)) {
        this.#drop(before.config);
      }
    });
  }

  /** The groups that other tasks are in the way of. */
  blocked(): Group[] {
    return [...this.#hopeful].filter(isBlocked);
  }

  readonly step: Activity = () => {
    this.#wake();
    for (let budget = TASKS_PER_STEP; budget > 0; ) {
      const turn = this.#queue.next();
      if (!turn) return NEVER;
      budget -= this.#serve(turn.group, Math.min(turn.tasks, TASKS_PER_STEP));
    }
    return NOW;
  };

  #track(config: Config): void {
    const known = this.#groups.get(config);
    if (known && isBlocked(known)) this.blockages++;
    if (known || !this.#cluster.indexes.pending.has(config)) return;
    const demand = this.#cluster.ledger.demandOf(config);
    const group: Group = { config, demand, order: 0, untried: [], revision: 0, placedAtMs: 0 };
    this.#groups.set(config, group);
    this.#hopeful.add(group);
    this.#offer(group, 'all');
  }

  #drop(config: Config): void {
    const group = this.#groups.get(config);
    if (!group) return;
    for (const holder of [this.#queue, this.#hopeful, this.#dormant]) holder.delete(group);
    this.#groups.delete(config);
  }

  /** Gives a group something to try. One that was blocked queues by the age of its oldest task. */
  #offer(group: Group, host: HostEntry | 'all'): void {
    if (isBlocked(group)) {
      group.order = this.#cluster.indexes.pending.get(group.config)?.first() ?? 0;
      this.#queue.add(group);
    }
    if (host === 'all' || group.untried === 'all' || group.untried.length >= MAX_UNTRIED) {
      group.untried = 'all';
    } else if (!group.untried.includes(host)) group.untried.push(host);
  }

  /** Tests blocked groups against the hosts that changed, and no others. */
  #wake(): void {
    const cluster = this.#cluster;
    const { ledger } = cluster;
    if (ledger.opened.size + ledger.thinned.size === 0) return;
    for (const entry of ledger.opened) {
      if (entry.reservations.length > 0) {
        cluster.store.transact(() => redeemReservations(cluster, entry));
      }
    }
    // An eased limit brings hosts nearer that did not change themselves.
    for (const job of ledger.thinned) {
      for (const config of cluster.indexes.jobs.get(job)?.configs ?? []) {
        if (this.#groups.get(config)?.demand.hasLimit) this.#cluster.nearestFit.forget(config);
      }
    }
    const opened = [...ledger.opened];
    // Most groups need more than the best of these has, which one comparison shows.
    const most = opened.reduce((room, { offer }) => mostOfEach(room, offer), NO_ROOM);
    const eligible = new Map<string, HostEntry[]>();
    for (const group of this.#hopeful) {
      const { config, demand } = group;
      if (demand.hasLimit && ledger.thinned.has(config.job)) {
        group.revision++;
        this.#offer(group, 'all');
      }
      if (!covers(most, demand.need)) continue;
      const hosts = ensure(eligible, demand.signature, () =>
        opened.filter((entry) => isEligible(entry, demand)),
      );
      for (const entry of hosts) {
        if (group.untried === 'all') break;
        if (covers(entry.offer, demand.need) && fitsOn(ledger, entry, config)) {
          this.#offer(group, entry);
        }
      }
    }
    ledger.opened.clear();
    ledger.thinned.clear();
  }

  /** One turn. Returns what it cost, in tasks. */
  #serve(group: Group, limit: number): number {
    const cluster = this.#cluster;
    const { ledger, clock, indexes, tables } = cluster;
    const { config, untried } = group;
    const startedAt = clock.elapsed();
    const tried = Math.min(limit, indexes.pending.get(config)?.size ?? 0);
    const seats =
      untried === 'all'
        ? ledger.eligible(group.demand)
        : untried.filter((entry) => entry.link === 'up').map((entry) => entry.seat);
    const usable = secured(cluster, config, seats);
    const placed = cluster.store.transact(() => placeGroup(cluster, config, usable, tried));
    if (placed > 0) group.placedAtMs = clock.now();
    let cost = 1 + placed + seats.length / HOSTS_PER_TASK.ranked;

    if (this.#groups.has(config)) {
      this.#queue.delete(group);
      if (placed === tried) {
        // To the back of its equals, so that a large job does not hold up a small one.
        group.order = tables.tasks.nextKey;
        this.#queue.add(group);
      } else {
        group.untried = [];
        this.blockages++;
        if (untried === 'all') cost += this.#survey(group) / HOSTS_PER_TASK.surveyed;
        else this.#cluster.nearestFit.forget(config);
      }
    }
    const tookMs = clock.elapsed() - startedAt;
    cluster.observe({ type: 'placement', tried, placed, hostsTested: seats.length, tookMs });
    return cost;
  }

  /** Records why no host would do, and returns how many were asked. */
  #survey(group: Group): number {
    const { ledger } = this.#cluster;
    if (!ledger.someHost((entry) => couldEverHold(entry, group.demand))) {
      this.#hopeful.delete(group);
      this.#dormant.add(group);
    }
    const misses = this.#cluster.nearestFit.survey(ledger, group.config);
    const groups = new Map<VetoGroup, number>();
    const codes = new Map<VetoCode, number>();
    for (const { vetoes } of misses) {
      if (vetoes.length > 0) tally(groups, groupOf(vetoes));
      for (const { code } of vetoes) tally(codes, code);
    }
    this.#cluster.observe({ type: 'vetoes', groups, codes });
    return misses.length;
  }
}
