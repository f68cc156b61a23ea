import type { Clock } from '../../model/clock.ts';
import { valuesOf } from '../../model/constraints.ts';
import { must } from '../../model/errors.ts';
import type { HeldTask, Host, Withheld } from '../../model/host.ts';
import { ensure, tally } from '../../model/maps.ts';
import { plus, type Resources } from '../../model/resources.ts';
import { SortedSet } from '../../model/sorted-set.ts';
import { isOnHost } from '../../model/status.ts';
import { type Config, NONE, type Reservation, type Task } from '../../model/task.ts';
import type { Tables } from '../../store/tables.ts';
import type { Settings } from '../settings.ts';
import { OfferColumns } from './columns.ts';
import { type Demand, toDemand } from '../rules/demand.ts';
import { type HostEntry, newHostEntry, type Occupant, type Stray } from './host-entry.ts';
import { Mix } from '../scoring/mix.ts';
import { Appraiser } from '../scoring/policies.ts';
import { Presence } from './presence.ts';
import { combine, covers, NO_ROOM, needOf, type Room, Usage } from '../../model/room.ts';
import { Shares } from './shares.ts';
import { constraintVetoes, NO_SIBLINGS, type Siblings } from '../rules/rules.ts';

const MAX_CACHED_CONSTRAINT_SETS = 1024;

const holdsRoom = (task: Task | undefined): task is Task =>
  task !== undefined && isOnHost(task.status);

const isAmended = (before: Task, after: Task | undefined): boolean =>
  after !== undefined && after.config !== before.config;

/** It is connected, and would take the demand if it were empty and large enough. */
export function isEligible({ link, host }: HostEntry, demand: Demand): boolean {
  return link === 'up' && constraintVetoes(host, demand, NO_SIBLINGS).length === 0;
}

/**
 * What is free on every host. It is an index of the hosts, tasks and reservations tables, so it
 * follows a transaction and its undo. Links, strays and what is withheld come from the driver, and
 * are not stored.
 */
export class Ledger {
  readonly columns = new OfferColumns();
  readonly shares = new Shares();
  readonly mix = new Mix();
  readonly appraiser: Appraiser;
  readonly links = { up: 0, down: 0, lost: 0 };
  /** Hosts that are down, longest first. */
  readonly down = new SortedSet<HostEntry>((a, b) => a.sinceMs - b.sinceMs || a.seat - b.seat);
  /** The seats of hosts in mode SCHEDULED. */
  readonly scheduled = new Set<number>();
  readonly withStrays = new Set<HostEntry>();
  /** Hosts that have come to have more to give, and jobs that have left one. The placer drains both. */
  readonly opened = new Set<HostEntry>();
  readonly thinned = new Set<string>();
  /** Rises whenever a host opens. */
  tick = 0;

  readonly #tables: Tables;
  readonly #byName = new Map<string, HostEntry>();
  readonly #bySeat: (HostEntry | undefined)[] = [];
  readonly #freeSeats: number[] = [];
  readonly #demands = new Map<Config, Demand>();
  readonly #presence = new Map<string, Presence>();
  readonly #reserved = new Map<Config, number>();
  readonly #eligible = new Map<string, Int32Array>();

  constructor(tables: Tables, settings: Settings, overhead: Resources, clock: Clock) {
    const { tiers, placementPolicy } = settings;
    this.#tables = tables;
    this.appraiser = new Appraiser(placementPolicy, this.mix, (seat) => this.atSeat(seat));
    tables.configs.index((before, after) => {
      if (before) this.#demands.delete(before);
      if (after) this.#demands.set(after, toDemand(after.spec, tiers, overhead));
    });
    tables.jobs.index((before, after) => {
      if (before?.config === after?.config && before?.instances === after?.instances) return;
      if (before) this.mix.add(before, this.demandOf(before.config), -1);
      if (after) this.mix.add(after, this.demandOf(after.config), 1);
    });
    tables.hosts.index((before, after) => this.#applyHost(before, after, clock.now()));
    tables.tasks.index((before, after) => {
      if (holdsRoom(before) === holdsRoom(after) && before?.config === after?.config) return;
      if (holdsRoom(before)) this.#applyTask(before, -1);
      if (holdsRoom(after)) this.#applyTask(after, 1);
    });
    tables.reservations.index((before, after) => {
      if (before) this.#applyReservation(before, -1);
      if (after) this.#applyReservation(after, 1);
    });

    tables.tasks.watch('applied', (before, after) => {
      if (holdsRoom(before) && !holdsRoom(after)) this.#left(before.host!, before.config);
      // Back within reach, or with another tier or priority, it may now be a victim.
      else if (before?.host && (before.status === 'PARTITIONED' || isAmended(before, after)))
        this.#open(this.host(before.host));
    });
    tables.hosts.watch('applied', (before, after) => {
      const entry = before && after && this.host(after.name);
      if (!entry) return;
      this.#open(entry);
      // Its tasks may now count against the limits of another rack.
      for (const { config } of this.tasksOn(entry)) this.thinned.add(config.job);
    });
    tables.reservations.watch('applied', (before, after) => {
      if (before) this.#left(before.host, before.config);
      // Victims may free more than was needed.
      if (after) this.#open(this.host(after.host));
    });
  }

  get hostCount(): number {
    return this.#byName.size;
  }

  host(name: string): HostEntry | undefined {
    return this.#byName.get(name);
  }

  atSeat(seat: number): HostEntry {
    return this.#bySeat[seat]!;
  }

  hosts(): HostEntry[] {
    return this.#bySeat.filter((entry) => entry !== undefined);
  }

  someHost(passes: (entry: HostEntry) => boolean): boolean {
    return this.#bySeat.some((entry) => entry !== undefined && passes(entry));
  }

  tasksOn(entry: HostEntry): Task[] {
    return entry.tasks.take(Infinity).map((key) => this.#tables.tasks.get(key)!);
  }

  demandOf(config: Config): Demand {
    return this.#demands.get(config)!;
  }

  /** Counts the job's tasks on hosts, and those with room held for them by a preemption. */
  presenceOf(job: string): Presence | undefined {
    return this.#presence.get(job);
  }

  siblingsOf(job: string): Siblings {
    return this.#presence.get(job)?.siblings ?? NO_SIBLINGS;
  }

  /** How many of the group's tasks have room held for them by a preemption. */
  reservedFor(config: Config): number {
    return this.#reserved.get(config) ?? 0;
  }

  /** The seats of the eligible hosts. */
  eligible(demand: Demand): Int32Array {
    if (this.#eligible.size > MAX_CACHED_CONSTRAINT_SETS) this.#eligible.clear();
    return ensure(this.#eligible, demand.signature, () => {
      const hosts = this.hosts().filter((entry) => isEligible(entry, demand));
      return Int32Array.from(hosts, (entry) => entry.seat);
    });
  }

  /**
   * What is free once preemptions have theirs. Each holds what it needs less what its victims
   * have yet to give back, so the hold grows as they end and the rest of the host stays in use.
   */
  offerOn(entry: HostEntry, except?: Reservation): Room {
    const free = entry.usage.roomOn(entry.host);
    if (entry.reservations.length === 0) return free;
    let held = NO_ROOM;
    const awaited = new Set<number>();
    for (const reservation of entry.reservations) {
      if (reservation.kind !== 'preemption' || reservation === except) continue;
      held = combine(held, this.demandOf(reservation.config).need, 1);
      for (const key of reservation.awaited) awaited.add(key);
    }
    // Which devices will come free is not known, so one who needs any holds them all.
    const gpu = held.gpu > 0 ? free.gpu : 0;
    for (const key of awaited) {
      const task = this.#tables.tasks.get(key);
      if (holdsRoom(task)) held = combine(held, this.demandOf(task.config).need, -1);
    }
    return combine(free, { ...held, gpu }, -1);
  }

  setLink(entry: HostEntry, link: HostEntry['link'], sinceMs: number): void {
    this.#countLink(entry, -1);
    entry.link = link;
    entry.sinceMs = sinceMs;
    this.#countLink(entry, 1);
    if (link === 'up') this.#open(entry);
  }

  /** Keeps the room of a task that was given up on until its host confirms that it is gone. */
  holdStray(task: Task): void {
    const entry = this.host(task.host!);
    // A host that is not connected lists what it holds when it returns.
    if (entry?.link === 'up') this.setStray(entry, task.id, this.#occupant(task));
  }

  holdPorts(host: string, ports: readonly number[], untilMs: number): void {
    const entry = this.host(host);
    const need = { ...NO_ROOM, ports: 1 };
    for (const port of ports) {
      if (entry) this.setStray(entry, `port ${port}`, { need, ports: [port], gpus: NONE, untilMs });
    }
  }

  withhold(host: string, given: Withheld): void {
    const entry = this.host(host);
    if (!entry) return;
    const { first, last } = entry.host.ports;
    const before = entry.offer;
    this.#applyWithheld(entry, -1);
    const ports = given.ports.filter((port) => port >= first && port <= last);
    entry.withheld = { ...given, ports };
    this.#applyWithheld(entry, 1);
    this.#refresh(entry);
    // Room that a preemption holds is no part of the offer, but may now be complete.
    if (!covers(before, entry.offer) || entry.reservations.length > 0) this.#open(entry);
  }

  /** Has blocked groups try the host again. */
  reopen(host: string): void {
    this.#open(this.host(host));
  }

  #applyWithheld({ withheld, usage, portsInUse }: HostEntry, times: 1 | -1): void {
    if (!withheld) return;
    usage.withhold(withheld, times);
    for (const port of withheld.ports) tally(portsInUse, port, times);
  }

  releaseStray(host: string, id: string): void {
    const entry = this.host(host);
    if (entry?.strays.has(id)) this.setStray(entry, id, undefined);
  }

  replaceStrays(entry: HostEntry, strays: readonly HeldTask[]): void {
    for (const id of entry.strays.keys()) this.setStray(entry, id, undefined);
    for (const { taskId, resources, revocable, ports, gpus } of strays) {
      this.setStray(entry, taskId, {
        need: needOf(resources, revocable, ports.length),
        ports,
        gpus,
      });
    }
  }

  setStray(entry: HostEntry, id: string, stray: Stray | undefined): void {
    const old = entry.strays.get(id);
    if (old) this.#occupy(entry, old, -1);
    if (stray) {
      this.#occupy(entry, stray, 1);
      entry.strays.set(id, stray);
    } else {
      entry.strays.delete(id);
      this.#open(entry);
    }
    if (entry.strays.size > 0) this.withStrays.add(entry);
    else this.withStrays.delete(entry);
  }

  #applyHost(before: Host | undefined, after: Host | undefined, nowMs: number): void {
    const { name } = (after ?? before)!;
    let entry = this.host(name);
    if (before) this.shares.total = plus(this.shares.total, before.resources, -1);
    if (entry) this.scheduled.delete(entry.seat);
    if (entry && !after) {
      this.#countLink(entry, -1);
      this.#byName.delete(name);
      this.#bySeat[entry.seat] = undefined;
      this.#freeSeats.push(entry.seat);
      this.withStrays.delete(entry);
      this.opened.delete(entry);
    }
    if (!after) return;
    if (entry) {
      entry.host = after;
      this.#eligible.clear();
      for (const presence of this.#presence.values()) presence.recount();
    } else {
      entry = newHostEntry(after, this.#freeSeats.pop() ?? this.#bySeat.length, nowMs);
      this.#byName.set(name, entry);
      this.#bySeat[entry.seat] = entry;
      this.#countLink(entry, 1);
    }
    this.shares.total = plus(this.shares.total, after.resources);
    if (after.mode === 'SCHEDULED') this.scheduled.add(entry.seat);
    entry.capacity = new Usage().roomOn(after);
    this.columns.setRack(entry.seat, valuesOf(after.attributes, 'rack')[0] ?? '');
    this.#refresh(entry);
  }

  #applyTask(task: Task, times: 1 | -1): void {
    const entry = must(this.host(task.host!), 'the host of a task');
    if (times > 0) entry.tasks.add(task.key);
    else entry.tasks.delete(task.key);
    this.#occupy(entry, this.#occupant(task), times);
    this.#addPresence(task.config.job, entry, times);
    this.shares.add(this.demandOf(task.config), task.config.spec.resources, times);
  }

  #applyReservation(reservation: Reservation, times: 1 | -1): void {
    const entry = must(this.host(reservation.host), 'the host of a reservation');
    entry.reservations =
      times > 0
        ? [...entry.reservations, reservation].sort((a, b) => a.key - b.key)
        : entry.reservations.filter((other) => other !== reservation);
    if (reservation.kind === 'preemption') {
      this.#addPresence(reservation.config.job, entry, times);
      tally(this.#reserved, reservation.config, times);
    }
    this.#refresh(entry);
  }

  #occupant({ config, ports, gpus }: Task): Occupant {
    return { need: this.demandOf(config).need, ports, gpus };
  }

  #occupy(entry: HostEntry, { need, ports, gpus }: Occupant, times: 1 | -1): void {
    entry.usage.add(need, gpus, times);
    for (const port of ports) tally(entry.portsInUse, port, times);
    this.#refresh(entry);
  }

  #addPresence(job: string, entry: HostEntry, by: number): void {
    const presence = ensure(this.#presence, job, () => new Presence());
    presence.add(entry, by);
    if (presence.onHost.size === 0) this.#presence.delete(job);
  }

  #refresh(entry: HostEntry): void {
    entry.offer = this.offerOn(entry);
    this.columns.setOffer(entry.seat, entry.offer);
    this.appraiser.hostChanged(entry.seat);
  }

  #countLink(entry: HostEntry, times: 1 | -1): void {
    this.links[entry.link] += times;
    if (entry.link === 'up') this.#eligible.clear();
    else if (entry.link === 'down' && times > 0) this.down.add(entry);
    else if (entry.link === 'down') this.down.delete(entry);
  }

  #left(host: string, config: Config): void {
    this.#open(this.host(host));
    this.thinned.add(config.job);
  }

  #open(entry: HostEntry | undefined): void {
    if (!entry) return;
    entry.openedAt = ++this.tick;
    this.opened.add(entry);
  }
}
