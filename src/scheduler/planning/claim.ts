/** The second stage of preemption: check a slot against live state, stop its victims, hold the room. */
import { stopBudgetMs } from '../../model/job.ts';
import type { Config, Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { waitingTasks } from './fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { changeStatus } from '../tasks/lifecycle.ts';
import { Budgets } from './budgets.ts';
import { type Slot, slotOn } from './slot.ts';

/** Aurora's words, which the id of the preemptor follows. */
export const PREEMPTED_FOR = 'Preempting in favor of ';

const NOBODY: ReadonlySet<number> = new Set();

/**
 * How often each PENDING task has given up on its victims. Each time it waits twice as long for
 * the next, or those that are slow to stop would win their room back and be evicted for ever.
 */
const letDowns = new WeakMap<Task, number>();

/** The claims that follow one search. */
export class Claims {
  /** Who has been stopped for each pending task, by its key. */
  readonly victimsOf = new Map<number, Task[]>();
  readonly #cluster: Cluster;
  /** The hosts claimed so far, and for each group how many of them are known to have none to spare. */
  readonly #claimed: HostEntry[] = [];
  readonly #exhausted = new Map<Config, number>();

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** Slots that were claimed on the host where the search found them. */
  get takenAsFound(): number {
    return this.#claimed.length;
  }

  /** Call in a transaction. Returns the slots that no longer hold. */
  claimAll(slots: readonly Slot[]): Slot[] {
    const { store, observe } = this.#cluster;
    const budgets = new Budgets(this.#cluster);
    return slots.filter((cached) => {
      const { config } = cached;
      const [task] = waitingTasks(this.#cluster, config, 1).unreserved;
      const slot = task && (this.#spareRoom(config, budgets) ?? this.#recheck(cached, budgets));
      if (slot) this.claim(task, slot, budgets);
      const victims = slot?.victims.map((victim) => victim.task.config);
      store.afterCommit(() => observe({ type: 'preemption-claim', config, victims }));
      return !slot;
    });
  }

  /** A victim may free more than its preemptor needs. That is used before anyone else is stopped. */
  #spareRoom(config: Config, budgets: Budgets): Slot | undefined {
    const siblings = this.#cluster.ledger.siblingsOf(config.job);
    for (let i = this.#exhausted.get(config) ?? 0; i < this.#claimed.length; i++) {
      const slot = slotOn(this.#cluster, config, this.#claimed[i]!, {
        siblings,
        budgets,
        only: NOBODY,
      });
      if (slot) return slot;
      this.#exhausted.set(config, i + 1);
    }
    return undefined;
  }

  #recheck({ config, entry, victims, cost }: Slot, budgets: Budgets): Slot | undefined {
    const siblings = this.#cluster.ledger.siblingsOf(config.job);
    const only = new Set(victims.map(({ task }) => task.key));
    const slot = slotOn(this.#cluster, config, entry, { siblings, budgets, only });
    if (!slot || slot.cost.overBudget > cost.overBudget) return undefined;
    this.#claimed.push(entry);
    return slot;
  }

  claim(task: Task, { config, entry, victims, leaving }: Slot, budgets: Budgets): void {
    const cluster = this.#cluster;
    for (const victim of victims) {
      // Not `overBudget`, which was judged among all the candidates and in another order.
      const breaksSla = budgets.allowance(victim.task) <= 0;
      budgets.spend(victim.task);
      const note = breaksSla ? " (below the job's SLA: there was no other room)" : '';
      const message = `${PREEMPTED_FOR}${task.id}${note}`;
      changeStatus(cluster, victim.task, 'PREEMPTING', { message });
    }
    const stopped = victims.map((victim) => victim.task);
    this.victimsOf.set(task.key, stopped);
    const awaited = [...stopped, ...leaving];
    const stopMs = awaited.reduce(
      (most, each) => Math.max(most, stopBudgetMs(each.config.spec)),
      0,
    );
    const holdMs = (stopMs + cluster.settings.reservationMs) * 2 ** (letDowns.get(task) ?? 0);
    cluster.tables.reservations.put({
      key: task.key,
      config,
      host: entry.host.name,
      kind: 'preemption',
      awaited: awaited.map(({ key }) => key),
      expiresAtMs: cluster.clock.now() + holdMs,
    });
  }
}

/** Gives up on victims that never went. Their preemptor then looks elsewhere. */
export function expireReservations(cluster: Cluster, nowMs: number): number {
  const { tables, store, observe } = cluster;
  let nextMs = Infinity;
  store.transact(() => {
    for (const { key, expiresAtMs = Infinity } of tables.reservations.all()) {
      if (expiresAtMs > nowMs) nextMs = Math.min(nextMs, expiresAtMs);
      else {
        const task = tables.tasks.get(key)!;
        letDowns.set(task, (letDowns.get(task) ?? 0) + 1);
        tables.reservations.delete(key);
        store.afterCommit(() => observe({ type: 'reservation-expired' }));
      }
    }
  });
  return nextMs;
}
