/** The second stage of preemption: check a slot against live state, stop its victims, hold the room. */
import { stopBudgetMs } from '../../model/job.ts';
import type { Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { type Request, waitingTasks } from '../queue/request.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { apply, type Plan } from './apply.ts';
import { Budgets } from './budgets.ts';
import { timesGivenUp } from './held-room.ts';
import { type Slot, slotOn } from './slot.ts';

const NOBODY: ReadonlySet<number> = new Set();

/** The claims that follow one search. */
export class Claims {
  /** Who has been stopped for each pending task, by its key. */
  readonly victimsOf = new Map<number, Task[]>();
  readonly #cluster: Cluster;
  /**
   * The hosts claimed so far, and for each request how many of them are known to have no spare room
   * for it.
   */
  readonly #claimed: HostEntry[] = [];
  readonly #exhausted = new Map<Request, number>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** Slots that were claimed on the host where the search found them. */
  get takenAsFound(): number {
    return this.#claimed.length;
  }

  /** Call in a transaction. Returns the slots that are no longer valid. */
  claimAll(slots: readonly Slot[]): Slot[] {
    const cluster = this.#cluster;
    const budgets = new Budgets(cluster);
    return slots.filter((cached) => {
      const { request } = cached;
      const [oldest] = waitingTasks(cluster, request, 1).unserved;
      const slot = oldest && (this.#spareRoom(request, budgets) ?? this.#recheck(cached, budgets));
      const stopped = slot?.victims.map((victim) => victim.task);
      if (slot) {
        const task = slot.owner ?? oldest;
        apply(cluster, planPreemption(cluster, task, slot, budgets));
        this.victimsOf.set(task.key, stopped!);
      }
      const victims = stopped?.map(({ config }) => config);
      const { config } = request;
      cluster.store.afterCommit(() =>
        cluster.observe({ type: 'preemption-claim', config, victims }),
      );
      return !slot;
    });
  }

  /** A victim may free more than its preemptor needs. That is used before anyone else is stopped. */
  #spareRoom(request: Request, budgets: Budgets): Slot | undefined {
    for (let i = this.#exhausted.get(request) ?? 0; i < this.#claimed.length; i++) {
      const slot = slotOn(this.#cluster, request, this.#claimed[i]!, { budgets, only: NOBODY });
      if (slot) return slot;
      this.#exhausted.set(request, i + 1);
    }
    return undefined;
  }

  #recheck({ request, entry, victims, cost }: Slot, budgets: Budgets): Slot | undefined {
    const only = new Set(victims.map(({ task }) => task.key));
    const slot = slotOn(this.#cluster, request, entry, { budgets, only });
    if (!slot || slot.cost.overBudget > cost.overBudget) return undefined;
    this.#claimed.push(entry);
    return slot;
  }
}

function planPreemption(
  { settings, clock }: Cluster,
  owner: Task,
  { entry, victims, leaving, releases }: Slot,
  budgets: Budgets,
): Plan {
  const { key, id, config } = owner;
  // A job's budget goes first to the victims that may not be stopped beyond it.
  const inOrder = victims.toSorted((a, b) => Number(a.overBudget) - Number(b.overBudget));
  const evictions = inOrder.map(({ task }) => {
    // Not `overBudget`, which was judged among all the candidates and in another order.
    const breaksSla = budgets.allowance(task) <= 0;
    budgets.spend(task);
    const note = breaksSla ? " (below the job's SLA: there was no other room)" : '';
    const message = `Preempting in favor of ${id}${note}`;
    return { task, cause: 'preemption', by: id, message } as const;
  });
  const awaited = [...victims.map(({ task }) => task), ...leaving];
  const stopMs = awaited.reduce((most, each) => Math.max(most, stopBudgetMs(each.config.spec)), 0);
  const holdMs = (stopMs + settings.reservationMs) * 2 ** (timesGivenUp.get(owner) ?? 0);
  const hold = {
    kind: 'preemption',
    key,
    config,
    host: entry.host.name,
    awaited: awaited.map((task) => task.key),
    expiresAtMs: clock.now() + holdMs,
  } as const;
  return { releases, evictions, holds: [hold] };
}
