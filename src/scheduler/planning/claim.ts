/** The second stage of preemption: check a slot against live state, stop its victims, hold the room. */
import type { PreemptionHold } from '../../model/hold.ts';
import { stopBudgetMs } from '../../model/job.ts';
import { combine, covers, type Room } from '../../model/room.ts';
import { isOnHost, isStopping } from '../../model/status.ts';
import type { Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { type Request, waitingTasks } from '../queue/request.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Ledger } from '../state/ledger.ts';
import { apply } from './apply.ts';
import { Budgets } from './budgets.ts';
import { roomElsewhere } from './elsewhere.ts';
import { timesGivenUp } from './held-room.ts';
import { type Slot, slotOn } from './slot.ts';
import { takeForGang, type Way } from './taking.ts';
import { LEAST_COST, tasksOf, type Victim } from './victims.ts';

const NOBODY: ReadonlySet<number> = new Set();

/** The claims that follow one search. */
export class Claims {
  /** Who has been stopped for each pending task, by its key. */
  readonly victimsOf = new Map<number, Task[]>();
  /** Slots that were claimed on the host where the search found them. */
  takenAsFound = 0;
  readonly #cluster: Cluster;
  /**
   * The hosts on which room has been freed so far, and for each request how many of them are known
   * to have none to spare for it.
   */
  readonly #freed: { readonly entry: HostEntry; readonly mostSpare: Room }[] = [];
  readonly #exhausted = new Map<Request, number>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** Call in a transaction. Returns the slots that are no longer valid. */
  claimAll(slots: readonly Slot[]): Slot[] {
    const cluster = this.#cluster;
    const budgets = new Budgets(cluster);
    return slots.filter((cached) => {
      const { request } = cached;
      const [oldest] = waitingTasks(cluster, request, 1).unserved;
      const slot = oldest && (this.#spareRoom(request, budgets) ?? this.#recheck(cached, budgets));
      if (!slot) {
        this.#report(request, undefined);
        return true;
      }
      const task = slot.owner ?? oldest;
      this.#record(request, task, preempt(cluster, task, slot, budgets));
      return false;
    });
  }

  /**
   * Makes room for every member, starting from the first slot that each host offers, or does
   * nothing. Returns which.
   */
  claimGang(request: Request, slots: readonly Slot[], onProtected?: () => void): boolean {
    const cluster = this.#cluster;
    const hasRoomElsewhere = roomElsewhere(cluster.ledger);
    let stoppedFor = new Map<Task, Task[]>();
    const newWay = (): Way => {
      const budgets = new Budgets(cluster);
      stoppedFor = new Map();
      return {
        goal: LEAST_COST,
        test: (entry, only) =>
          slotOn(cluster, request, entry, { budgets, only, hasRoomElsewhere, onProtected }),
        take(slot, task) {
          stoppedFor.set(task, preempt(cluster, task, slot, budgets));
          return stoppedFor.get(task);
        },
      };
    };
    if (!takeForGang(cluster, request, slots, newWay)) return false;
    for (const [task, stopped] of stoppedFor) this.#record(request, task, stopped);
    return true;
  }

  /** A gang that has lost some of its held room has no use for the rest. */
  giveUpPart({ config }: Request): void {
    const { ledger, tables } = this.#cluster;
    if (ledger.preemptingFor(config) === 0) return;
    const releases = tables.holds.all().filter((hold) => hold.config === config);
    apply(this.#cluster, { releases });
  }

  #record(request: Request, task: Task, stopped: Task[]): void {
    this.victimsOf.set(task.key, stopped);
    for (const host of new Set(stopped.map(({ host }) => host!)))
      this.#noteFreed(this.#cluster.ledger.host(host)!);
    this.#report(request, stopped);
  }

  #noteFreed(entry: HostEntry): void {
    this.#freed.push({ entry, mostSpare: mostSpareOn(this.#cluster.ledger, entry) });
  }

  #report({ config }: Request, stopped: readonly Task[] | undefined): void {
    const { store, observe } = this.#cluster;
    const victims = stopped?.map((task) => task.config);
    const borrowers = stopped?.filter((task) => task.borrowed).length;
    store.transact(() =>
      store.afterCommit(() => observe({ type: 'preemption-claim', config, victims, borrowers })),
    );
  }

  /** A victim may free more than its preemptor needs. That is used before anyone else is stopped. */
  #spareRoom(request: Request, budgets: Budgets): Slot | undefined {
    for (let i = this.#exhausted.get(request) ?? 0; i < this.#freed.length; i++) {
      const { entry, mostSpare } = this.#freed[i]!;
      const slot =
        covers(mostSpare, request.demand.need) &&
        slotOn(this.#cluster, request, entry, { budgets, only: NOBODY });
      if (slot) return slot;
      this.#exhausted.set(request, i + 1);
    }
    return undefined;
  }

  #recheck({ request, entry, victims, cost }: Slot, budgets: Budgets): Slot | undefined {
    const only = new Set(victims.flatMap(tasksOf).map(({ key }) => key));
    const slot = slotOn(this.#cluster, request, entry, { budgets, only });
    if (!slot || slot.cost.overBudget > cost.overBudget) return undefined;
    this.takenAsFound++;
    if (slot.victims.length === 0) this.#noteFreed(entry);
    return slot;
  }
}

/** An upper bound on the room that is left once the stopping tasks have made way for the preemptors. */
function mostSpareOn(ledger: Ledger, entry: HostEntry): Room {
  const staying = ledger.tasksOn(entry).filter(({ status }) => !isStopping(status));
  const coming = entry.holds.filter((hold) => hold.kind === 'preemption' && !hold.gap);
  let room = entry.capacity;
  for (const { config } of [...staying, ...coming])
    room = combine(room, ledger.demandOf(config).need, -1);
  return room;
}

/** Stops the slot's victims and holds its room for `owner`. Returns the tasks that it stopped. */
function preempt(cluster: Cluster, owner: Task, slot: Slot, budgets: Budgets): Task[] {
  const { id } = owner;
  // A job's budget goes first to the victims that may not be stopped beyond it.
  const stopped = slot.victims
    .toSorted((a, b) => Number(a.overBudget) - Number(b.overBudget))
    .flatMap((victim) => stoppedWith(cluster, victim));
  const evictions = stopped.map((task) => {
    // Not `overBudget`, which was judged among all the candidates and in another order.
    const breaksSla = budgets.allowance(task) <= 0;
    budgets.spend(task);
    const note = breaksSla ? " (below the job's SLA: there was no other room)" : '';
    const message = `Preempting in favor of ${id}${note}`;
    return { task, cause: 'preemption', by: id, message } as const;
  });
  apply(cluster, { releases: slot.releases, evictions, holds: [holdOf(cluster, owner, slot)] });
  return stopped;
}

function stoppedWith({ indexes }: Cluster, { task, gang }: Victim): Task[] {
  if (!gang) return [task];
  return indexes
    .entryOf(task.config)
    .current.filter((member) => member !== undefined)
    .filter(({ status }) => isOnHost(status) && !isStopping(status));
}

/** Keeps a slot's room for `owner`, while the tasks that are in its way stop. */
export function holdOf(
  { settings, clock }: Cluster,
  owner: Task,
  { entry, victims, leaving }: Slot,
): PreemptionHold {
  const host = entry.host.name;
  const going = [...victims.flatMap(tasksOf), ...leaving];
  const stopMs = going.reduce((most, each) => Math.max(most, stopBudgetMs(each.config.spec)), 0);
  const holdMs = (stopMs + settings.reservationMs) * 2 ** (timesGivenUp.get(owner) ?? 0);
  return {
    kind: 'preemption',
    key: owner.key,
    config: owner.config,
    host,
    awaited: going.flatMap((task) => (task.host === host ? task.key : [])),
    expiresAtMs: clock.now() + holdMs,
  };
}
