/** Plans backfill holds: which hosts will have room for a request soonest, and what can be promised. */
import { type BackfillHold, isPromisedTo, PROMISE_MARGIN_MS } from '../../model/hold.ts';
import { ensure } from '../../model/maps.ts';
import { combine, tasksIn } from '../../model/room.ts';
import type { Config, Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { couldEverHold, mayTakeHeldRoom } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { firstAllowed, groupsOf } from './groups.ts';
import { type Ending, endingsOn, mayOpen, type Opening, openingsOn } from './openings.ts';

/** On a large cluster, the best of this many hosts is nearly the best of all. */
const HOSTS_COMPARED = 200;
/** A hold leaves a host where room has begun to gather only for one that is this many times sooner. */
const WORTH_MOVING = 2;
/** See `windowOf`. */
const OVERRUN_SHARE = 0.1;

/** Plans for one request at one moment. */
export class Reserver {
  /** The hosts and tasks that it has looked at. */
  work = 0;
  /** When the soonest of its plans expects its room. It has stalled if that passes. */
  dueAtMs = Infinity;
  readonly #cluster: Cluster;
  readonly #config: Config;
  readonly #nowMs: number;
  readonly #endings = new Map<HostEntry, Ending[]>();

  constructor(cluster: Cluster, config: Config, nowMs: number) {
    this.#cluster = cluster;
    this.#config = config;
    this.#nowMs = nowMs;
  }

  /** Whether these hosts would have room for so many tasks once all batch tasks have ended. */
  mightEverFit(hosts: readonly HostEntry[], count: number): boolean {
    const { need } = this.#cluster.ledger.demandOf(this.#config);
    this.work += hosts.length / 20;
    let fits = 0;
    for (const entry of hosts) {
      if (mayOpen(entry, need)) fits += tasksIn(combine(entry.offer, entry.ending, 1), need);
      if (fits >= count) return true;
    }
    return false;
  }

  /** A hold for every member, or none. It keeps the promise of the `old` holds if that can be done. */
  forGang(members: readonly Task[], old: readonly BackfillHold[]): BackfillHold[] {
    const { byMs, sinceMs = this.#nowMs } = old[0] ?? {};
    const keeping = byMs !== undefined && this.#chooseForGang(members.length, byMs);
    const chosen = keeping || this.#chooseForGang(members.length, undefined);
    if (!chosen) return [];
    const places = this.#holdsAt(chosen, sinceMs, keeping ? byMs : undefined);
    // A member keeps its host where it can, so that few rows change.
    const byHost = new Map<string, Place[]>();
    for (const place of places) ensure(byHost, place.host, () => []).push(place);
    const kept = new Map(old.map(({ key, host }) => [key, byHost.get(host)?.pop()]));
    const others = [...byHost.values()].flat();
    return members.map(({ key }) => ({ key, ...(kept.get(key) ?? others.pop()!) }));
  }

  /** Holds on different hosts for as many of the tasks as can have one. Some may have one already. */
  forTasks(tasks: readonly Task[]): BackfillHold[] {
    const { ledger, tables } = this.#cluster;
    const demand = ledger.demandOf(this.#config);
    const siblings = ledger.siblingsOf(this.#config.job);
    const firstOn = (entry: HostEntry, byMs?: number): Opening | undefined =>
      couldEverHold(entry, demand, siblings) ? this.#openingsOn(entry, 1, byMs)[0] : undefined;
    const isNew = ({ holds }: HostEntry): boolean =>
      !holds.some(({ kind, config }) => kind === 'backfill' && config === this.#config);
    const taken = new Set<HostEntry>();
    let others: Opening[] | undefined;

    return tasks.flatMap(({ key, lineage: { home } }) => {
      const held = tables.holds.get(key);
      const old = held?.kind === 'backfill' ? held : undefined;
      const own = ledger.host(old?.host ?? home ?? '');
      const isOpen = own && (old !== undefined || isNew(own));
      if (home === undefined)
        others ??= this.#sample(HOSTS_COMPARED, (entry) => (isNew(entry) && firstOn(entry)) || []);
      const best = (byMs?: number): Opening | undefined => {
        const other = (home === undefined ? others! : []).find(
          ({ entry, awaited }) => !taken.has(entry) && awaited.every((each) => endsBy(each, byMs)),
        );
        const here = isOpen ? firstOn(own, byMs) : undefined;
        return here && other && this.#timeOf(other) < this.#timeOf(here) ? other : (here ?? other);
      };
      const keeping = old?.byMs !== undefined && best(old.byMs);
      const opening = keeping || best();
      if (!opening) return [];
      taken.add(opening.entry);
      const [place] = this.#holdsAt(
        [opening],
        old?.sinceMs ?? this.#nowMs,
        keeping ? old.byMs : undefined,
      );
      return { key, ...place! };
    });
  }

  #chooseForGang(count: number, byMs: number | undefined): Opening[] | undefined {
    const demand = this.#cluster.ledger.demandOf(this.#config);
    const openingsOf = (entry: HostEntry): Opening[] => this.#openingsOn(entry, count, byMs);
    const isEnough = (some: readonly Opening[]): boolean => some.length === count;
    const endOf = (some: readonly Opening[]): number => this.#timeOf(some.at(-1)!);
    for (const most of [HOSTS_COMPARED + 4 * count, Infinity]) {
      const [best] = groupsOf(this.#config, this.#sample(most, openingsOf))
        .map((group) => ({ group, first: firstAllowed(demand, group, count) }))
        .filter(({ first }) => isEnough(first))
        .sort((a, b) => endOf(a.first) - endOf(b.first));
      if (!best) continue;
      // Of the room that comes in time, the latest is held, so that what is free now stays in use.
      const inTime = best.group.filter((each) => this.#timeOf(each) <= endOf(best.first));
      const latest = firstAllowed(demand, inTime.reverse(), count);
      return isEnough(latest) ? latest : best.first;
    }
    return undefined;
  }

  /** The openings of up to `most` hosts, and of those that it holds, the soonest first. */
  #sample(most: number, openingsOf: (entry: HostEntry) => Opening | Opening[]): Opening[] {
    const { ledger, random } = this.#cluster;
    const demand = ledger.demandOf(this.#config);
    const held = [...(ledger.backfills.get(this.#config) ?? [])].map(
      ({ host }) => ledger.host(host)!,
    );
    const hosts = new Set(held);
    const found = [...hosts].flatMap(openingsOf);
    const seats = ledger.eligible(demand);
    const start = seats.length > most ? Math.floor(random() * seats.length) : 0;
    for (let i = 0, useful = 0; i < seats.length && useful < most; i++) {
      const entry = ledger.atSeat(seats[(start + i) % seats.length]!);
      this.work += 1 / 20;
      if (hosts.has(entry) || !mayOpen(entry, demand.need)) continue;
      const before = found.length;
      if (found.push(...[openingsOf(entry)].flat()) > before) useful++;
    }
    return found.sort((a, b) => this.#timeOf(a) - this.#timeOf(b) || b.entry.seat - a.entry.seat);
  }

  /** With `byMs`, it counts only on tasks that will be gone by then. A host is held for one request at a time. */
  #openingsOn(entry: HostEntry, most: number, byMs: number | undefined): Opening[] {
    const { ledger } = this.#cluster;
    const config = this.#config;
    const isTaken = entry.holds.some(
      (hold) => hold.kind === 'backfill' && !mayTakeHeldRoom(ledger, config, hold),
    );
    if (entry.link !== 'up' || isTaken) return [];
    const endings = this.#endingsOn(entry).filter(
      // One that the promise already counts on is preempted in time, if it must be.
      (each) =>
        endsBy(each, byMs) ||
        entry.holds.some((hold) => hold.config === config && isPromisedTo(hold, each.task)),
    );
    return openingsOn(ledger, entry, config, endings, most);
  }

  #endingsOn(entry: HostEntry): Ending[] {
    this.work += 1 + entry.tasks.size;
    return ensure(this.#endings, entry, () => endingsOn(this.#cluster.ledger, entry, this.#nowMs));
  }

  /** Without a preference for its own hosts, a hold would follow every error in the estimates. */
  #timeOf({ entry, atMs }: Opening): number {
    const isGathering =
      entry.offer.cpu > 0 && entry.holds.some(({ config }) => config === this.#config);
    return isGathering ? this.#nowMs + (atMs - this.#nowMs) / WORTH_MOVING : atMs;
  }

  #holdsAt(openings: readonly Opening[], sinceMs: number, promisedMs: number | undefined): Place[] {
    const nowMs = this.#nowMs;
    const needed = new Set(openings.flatMap(({ awaited }) => awaited));
    let [atMs, fromMs, certainMs] = [nowMs, nowMs, nowMs];
    for (const ending of needed) {
      atMs = Math.max(atMs, ending.expectedMs);
      fromMs = Math.max(fromMs, windowOf(ending, sinceMs, nowMs));
      certainMs = Math.max(certainMs, ending.certainMs);
    }
    if (atMs > nowMs) this.dueAtMs = Math.min(this.dueAtMs, atMs);
    const byMs = promisedMs ?? (certainMs < Infinity ? certainMs + PROMISE_MARGIN_MS : undefined);
    // Other tasks that will be gone in time count too, so that no more room stands idle than must.
    const isAwaited = (each: Ending): boolean =>
      needed.has(each) || (each.expectedMs <= atMs && endsBy(each, byMs));
    const byHost = new Map<HostEntry, Place>();
    return openings.map(({ entry }) =>
      ensure(byHost, entry, (): Place => {
        const awaited = this.#endings
          .get(entry)!
          .filter(isAwaited)
          .map(({ task }) => task.key);
        const { name: host } = entry.host;
        return {
          kind: 'backfill',
          config: this.#config,
          host,
          awaited: awaited.sort((a, b) => a - b),
          sinceMs,
          fromMs,
          byMs,
        };
      }),
    );
  }
}

type Place = Omit<BackfillHold, 'key'>;

const endsBy = ({ certainMs }: Ending, byMs = Infinity): boolean => certainMs <= byMs;

/**
 * Until when others may use held room on account of this task. One that came after the hold and has
 * overrun lets only much shorter work in. Otherwise each wrong estimate would admit the next, for ever.
 */
function windowOf(
  { startMs, expectedMs, isOverdue }: Ending,
  sinceMs: number,
  nowMs: number,
): number {
  return isOverdue && startMs >= sinceMs
    ? Math.round(nowMs + (expectedMs - nowMs) * OVERRUN_SHARE)
    : expectedMs;
}
