/** Finds the fewest services whose moves would let a request fit, starts them, and holds the room. */
import { HOUR, MINUTE } from '../../model/clock.ts';
import type { Hold } from '../../model/hold.ts';
import { isLongRunning } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { covers, mostOfEach, NO_ROOM, type Room } from '../../model/room.ts';
import { isStopping } from '../../model/status.ts';
import type { Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { apply } from '../planning/apply.ts';
import { Budgets } from '../planning/budgets.ts';
import { holdOf } from '../planning/claim.ts';
import { roomElsewhere } from '../planning/elsewhere.ts';
import { type Slot, slotOn } from '../planning/slot.ts';
import { takeBest, takeForGang, undoneUnless, type Way } from '../planning/taking.ts';
import { FEWEST } from '../planning/victims.ts';
import { allHostsFor, countWaiting, type Request, waitingTasks } from '../queue/request.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { isEligible } from '../state/ledger.ts';
import { NEVER } from '../work-loop.ts';
import { canMove, moveAside } from './aside.ts';

/** A task that has moved, or failed to, stays where it is for this long. */
const REST_MS = 30 * MINUTE;
/** How long a gap may wait for batch tasks to end as well. Each is tried if the one before fails. */
const HORIZONS_MS = [0, 10 * MINUTE, 2 * HOUR, Infinity];
const HOSTS_PER_STEP = 200;
/** The hosts on which a request may find that its services have nowhere to go, before it gives up. */
const MAX_FAILED_HOSTS = 20;
/** In host tests: comparing two rooms, and finding a successor its host. */
const WORK = { comparison: 0.01, move: 100 };

/** A host with services that may move. */
interface Opening {
  readonly entry: HostEntry;
  /** Its room without them, and without its batch tasks as well. */
  readonly now: Room;
  readonly eventually: Room;
}

/** One look at the cluster, shared by all the requests that want a gap. */
export class Gaps {
  /** What it has cost so far, in host tests. */
  work = 0;
  /** When the first of the tasks that are resting may move again. */
  restedAtMs = NEVER;
  readonly #cluster: Cluster;
  readonly #hasRoomElsewhere: (task: Task) => boolean;
  readonly #openings: Opening[] = [];
  /** By the signature of a host filter. */
  readonly #eligible = new Map<string, { openings: Opening[]; most: Room }>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#hasRoomElsewhere = roomElsewhere(cluster.ledger);
  }

  /** Call first. It only narrows the choice, so the cluster may change afterwards. */
  *survey(): Generator<void, void> {
    const { ledger } = this.#cluster;
    for (const [i, entry] of ledger.hosts().entries()) {
      if ((i + 1) % (5 * HOSTS_PER_STEP) === 0) yield;
      const tasks = entry.link === 'up' ? ledger.tasksOn(entry) : [];
      if (!tasks.some(this.#mayMove)) continue;
      const usage = entry.usage.copy();
      const without = (some: readonly Task[]): Room => {
        for (const { config, gpus } of some) usage.add(ledger.demandOf(config).need, gpus, -1);
        return usage.roomOn(entry.host);
      };
      for (const hold of entry.holds) {
        if (hold.kind === 'instance') usage.add(hold.need, hold.gpus, -1);
      }
      const goes = (task: Task): boolean =>
        task.outgoing || isStopping(task.status) || this.#mayMove(task);
      const now = without(tasks.filter(goes));
      const batch = tasks.filter((task) => !isLongRunning(task.config.spec) && !goes(task));
      this.#openings.push({ entry, now, eventually: without(batch) });
    }
  }

  readonly #mayMove = (task: Task): boolean => {
    const cluster = this.#cluster;
    if (!cluster.ledger.demandOf(task.config).tier.preemptible || !canMove(cluster, task))
      return false;
    const restedAtMs = (task.lineage.movedAtMs ?? -Infinity) + REST_MS;
    if (restedAtMs <= cluster.clock.now()) return this.#hasRoomElsewhere(task);
    this.restedAtMs = Math.min(this.restedAtMs, restedAtMs);
    return false;
  };

  /** Whether any host could hold one of its tasks, with its services moved. This is quick. */
  mayHelp(request: Request): boolean {
    return this.#hostsFor(request, 'eventually').length > 0;
  }

  #hostsFor({ demand, sticky }: Request, when: 'now' | 'eventually'): HostEntry[] {
    const { openings, most } = ensure(this.#eligible, demand.filter.signature, () => {
      this.work += 10 * WORK.comparison * this.#openings.length;
      const openings = this.#openings.filter(({ entry }) => isEligible(entry, demand));
      return { openings, most: openings.reduce((a, b) => mostOfEach(a, b.eventually), NO_ROOM) };
    });
    if (!covers(most, demand.need)) return [];
    this.work += WORK.comparison * openings.length;
    return openings
      .filter((each) => covers(each[when], demand.need))
      .map(({ entry }) => entry)
      .filter(({ host }) => (sticky?.host ?? host.name) === host.name);
  }

  /**
   * Makes gaps for the request's tasks that have waited since `latestMs`, and returns the tasks that
   * have begun to move. It starts no more gaps once `mostMoves` have.
   */
  *make(
    request: Request,
    latestMs: number,
    mostMoves: number,
    horizonsMs: readonly number[] = HORIZONS_MS,
  ): Generator<void, Task[]> {
    const { ledger, tables } = this.#cluster;
    for (const horizonMs of horizonsMs) {
      const openings = new Set(this.#hostsFor(request, horizonMs === 0 ? 'now' : 'eventually'));
      if (openings.size === 0) continue;
      const waiting = (): Task[] => this.#waiting(request, latestMs, horizonMs, mostMoves);
      if (waiting().length === 0) break;

      // Hosts that need no moves count too: for a gang's other members, or to show that waiting will do.
      const others = request.gang || horizonMs > 0 ? allHostsFor(ledger, request) : [];
      const hosts = [...others.filter((entry) => !openings.has(entry)), ...openings];
      const way = this.#way(request, horizonMs, openings, request.gang ? Infinity : mostMoves);
      const slots = yield* this.#slotsOn(hosts, way, request.gang ? Infinity : waiting().length);
      if (waiting().length === 0) break;
      const taken = request.gang
        ? this.#takeForGang(request, slots, horizonMs)
        : this.#takeForTasks(waiting(), slots, way);
      if (taken) return movedBy(taken).map(({ key }) => tables.tasks.get(key)!);
    }
    return [];
  }

  /** The tasks for which a gap may be made. */
  #waiting(request: Request, latestMs: number, horizonMs: number, most: number): Task[] {
    const { tables, settings, clock } = this.#cluster;
    const { unserved, preempting } = waitingTasks(this.#cluster, request, most);
    const slowestMs = horizonMs + settings.startTimeoutMs + settings.reservationMs;
    const due = unserved.filter(({ key, event }) => {
      const hold = tables.holds.get(key);
      // The gap would take the place of a hold whose promise it might not keep.
      const byMs = hold?.kind === 'backfill' ? hold.byMs : undefined;
      return event.atMs <= latestMs && (byMs === undefined || clock.now() + slowestMs < byMs);
    });
    // Waiting for batch tasks idles a host, so that is done for one task at a time.
    if (horizonMs > 0 && (preempting.length > 0 || due[0] !== unserved[0])) return [];
    return horizonMs > 0 ? due.slice(0, 1) : due;
  }

  /** Empty if no moves are needed, and undefined if none would help. So is the next. */
  #takeForTasks(waiting: readonly Task[], slots: readonly Slot[], way: Way): Slot[] | undefined {
    // Room that comes by itself is for the queue to give out.
    const needMoves = slots.filter(({ victims }) => victims.length > 0);
    const tasks = waiting.slice(slots.length - needMoves.length);
    if (tasks.length === 0) return [];
    const best = needMoves
      .sort((a, b) => FEWEST.compare(a.cost, b.cost))
      .slice(0, tasks.length + MAX_FAILED_HOSTS);
    const taken = this.#cluster.store.transact(() => takeBest(tasks, best, way));
    return taken.length > 0 ? taken : undefined;
  }

  #takeForGang(request: Request, slots: readonly Slot[], horizonMs: number): Slot[] | undefined {
    const newWay = (wanted: readonly Slot[]): Way =>
      this.#way(request, horizonMs, new Set(wanted.map(({ entry }) => entry)), Infinity);
    let isNeedless = false;
    const taken = undoneUnless(this.#cluster, () => {
      const all = takeForGang(this.#cluster, request, slots, newWay);
      isNeedless = all !== undefined && movedBy(all).length === 0;
      return isNeedless ? undefined : all;
    });
    return isNeedless ? [] : taken;
  }

  /** Stops early once it has `enough` slots that no other could have fewer moves than. */
  *#slotsOn(hosts: readonly HostEntry[], way: Way, enough: number): Generator<void, Slot[]> {
    const slots: Slot[] = [];
    let best = 0;
    for (const [i, entry] of hosts.entries()) {
      const slot = way.test(entry);
      if (slot && slots.push(slot) && slot.victims.length <= 1) best++;
      if ((i + 1) % HOSTS_PER_STEP !== 0) continue;
      if (best >= enough + MAX_FAILED_HOSTS) break;
      yield;
    }
    return slots;
  }

  /** Successors stay off the `wanted` hosts if they can, since more gaps may be made of those. */
  #way(request: Request, horizonMs: number, wanted: Set<HostEntry>, mostMoves: number): Way {
    const cluster = this.#cluster;
    const nowMs = cluster.clock.now();
    const budgets = new Budgets(cluster);
    const willEnd = (task: Task): boolean =>
      horizonMs > 0 &&
      !isLongRunning(task.config.spec) &&
      cluster.ledger.estimates.endOf(task, nowMs).expectedMs <= nowMs + horizonMs;
    const moving = { mayMove: this.#mayMove, willEnd };
    const eviction = { cause: 'rebalance', by: request.config.job, gap: true } as const;
    let [moves, failures] = [0, 0];
    return {
      goal: FEWEST,
      test: (entry, only) => {
        if (moves >= mostMoves || failures >= MAX_FAILED_HOSTS) return undefined;
        // Its job may have been stopped since the search began.
        if (countWaiting(cluster, request) === 0) return undefined;
        this.work++;
        return slotOn(cluster, request, entry, { budgets, only, moving });
      },
      take: (slot, owner) => {
        const tasks = movedBy([slot]);
        this.work += WORK.move * tasks.length;
        const hold = gapHold(cluster, owner, slot);
        const targets = moveAside(cluster, tasks, eviction, wanted);
        if (!targets) {
          failures++;
          return undefined;
        }
        for (const target of targets) wanted.delete(target);
        moves += tasks.length;
        apply(cluster, { holds: [hold] });
        return tasks;
      },
    };
  }
}

const movedBy = (slots: readonly Slot[]): Task[] =>
  slots.flatMap(({ victims }) => victims.map(({ task }) => task));

/** It lasts as long as a preemption's, plus what the successors may take to start and to count as up. */
function gapHold(cluster: Cluster, owner: Task, slot: Slot): Hold {
  const { indexes, settings } = cluster;
  const hold = holdOf(cluster, owner, slot);
  const moveMs = [...movedBy([slot]), ...slot.leaving]
    .filter(({ config, status }) => isLongRunning(config.spec) && !isStopping(status))
    .map(({ config }) => {
      const startMs = Math.max(settings.startTimeoutMs, config.spec.healthCheck?.grace ?? 0);
      return startMs + (indexes.entryOf(config).job?.policy.sla?.for ?? 0);
    })
    .reduce((a, b) => Math.max(a, b), 0);
  return { ...hold, gap: true, expiresAtMs: hold.expiresAtMs + moveMs };
}
