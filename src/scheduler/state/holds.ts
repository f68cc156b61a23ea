/** The only code that writes holds. The ledger follows them. */
import { type Clock, SECOND } from '../../model/clock.ts';
import { sameJson } from '../../model/equal.ts';
import { awaits, type Hold, type InstanceHold, isPromisedTo } from '../../model/hold.ts';
import { rangeHolding } from '../../model/ranges.ts';
import { WHOLE_GPU } from '../../model/resources.ts';
import { combine, covers, leastOfEach, NO_ROOM } from '../../model/room.ts';
import { NONE, type Task } from '../../model/task.ts';
import { updateModeOf, type Update } from '../../model/update.ts';
import { activeUpdateOf, type Indexes } from '../../store/indexes.ts';
import type { Table } from '../../store/table.ts';
import type { Tables } from '../../store/tables.ts';
import type { Demand } from '../rules/demand.ts';
import { takesNewTasks } from '../rules/maintenance.ts';
import type { Settings } from '../settings.ts';
import type { HostEntry } from './host-entry.ts';
import type { Ledger } from './ledger.ts';

/** An instance whose back-off has grown beyond this is in a crash loop, and gives up its room. */
const LONGEST_HELD_BACKOFF_MS = 30 * SECOND;

interface Parts {
  readonly indexes: Indexes;
  readonly ledger: Ledger;
  readonly settings: Settings;
  readonly clock: Clock;
}

/**
 * Deletes the holds of tasks that were removed from the tables before a scheduler started on them.
 */
export function releaseOrphans({ holds, tasks }: Tables): void {
  for (const { key } of holds.all()) if (!tasks.get(key)) holds.delete(key);
}

export class Holds {
  readonly #table: Table<Hold>;
  readonly #parts: Parts;

  constructor(table: Table<Hold>, parts: Parts) {
    this.#table = table;
    this.#parts = parts;
  }

  /** It replaces any other hold of the same task. */
  put(hold: Hold): void {
    this.#table.put(hold);
  }

  /** Returns the instance's room, if that is what the task held, for `passOn`. */
  release(taskKey: number): InstanceHold | undefined {
    const hold = this.#table.get(taskKey);
    if (hold) this.#table.delete(taskKey);
    return hold?.kind === 'instance' ? hold : undefined;
  }

  releaseOn(entry: HostEntry): void {
    for (const { key } of entry.holds) this.release(key);
  }

  /** Gives a waiting task's room to the task that replaces it. */
  passOn(hold: InstanceHold, { key, config }: Task): void {
    this.put({ ...hold, key, config });
  }

  /** The task has another configuration. Room that victims were stopped for is kept if it still suits. */
  amend(before: Task, after: Task): void {
    const hold = this.#table.get(after.key);
    if (!hold) return;
    const [was, is] = [before, after].map(({ config }) => this.#parts.ledger.demandOf(config));
    const wants = ({ checks }: Demand): unknown[] => checks.map((check) => check.wants);
    const suits = before.lineage === after.lineage && sameJson(wants(was!), wants(is!));
    if (hold.kind === 'instance' || (hold.kind === 'preemption' && suits))
      this.put({ ...hold, config: after.config });
    else this.release(hold.key);
  }

  /** Keeps the room of a task that has just ended, and any that it held beside it, for the next. */
  keepFor(next: Task, ended: Task, spare: InstanceHold | undefined): void {
    const { ledger, settings, clock } = this.#parts;
    const { host, link, holds } = ledger.host(ended.host!)!;
    const { penaltyMs } = next.lineage;
    const update = this.#updateOf(next);
    if (link !== 'up' || !takesNewTasks(host) || ended.borrowed) return;
    if (penaltyMs > LONGEST_HELD_BACKOFF_MS && !(update && updateModeOf(update) === 'rolling'))
      return;
    if (holds.some((hold) => awaits(hold, ended) || isPromisedTo(hold, ended))) return;
    this.put({
      kind: 'instance',
      key: next.key,
      config: next.config,
      host: host.name,
      need: combine(ledger.demandOf(ended.config).need, spare?.need ?? NO_ROOM, 1),
      gpus: [...ended.gpus, ...(spare?.gpus ?? NONE)],
      expiresAtMs: clock.now() + penaltyMs + settings.reservationMs,
    });
  }

  /**
   * For a task that has just been placed: holds whatever more the previous release would need after
   * a rollback.
   */
  keepForRollback({ key, config, instance, host }: Task): void {
    const { ledger } = this.#parts;
    const update = this.#updateOf({ config });
    const before = update?.direction === 'forward' && rangeHolding(update.from, instance)?.config;
    if (!before) return;
    const entry = ledger.host(host!)!;
    const [had, has] = [ledger.demandOf(before).need, ledger.demandOf(config).need];
    const spare = leastOfEach(combine(had, has, -1), entry.offer);
    // Parts of two devices would not add up to what the rollback needs.
    const addsUp = has.gpu === 0 || (has.gpu >= WHOLE_GPU && spare.gpu >= WHOLE_GPU);
    const gpu = addsUp ? spare.gpu : 0;
    const need = { ...spare, gpu };
    if (covers(NO_ROOM, need)) return;
    const gpus = entry.usage.chooseGpus(entry.host, gpu);
    this.put({ kind: 'instance', key, config, host: host!, need, gpus, expiresAtMs: 0 });
  }

  /** When it is to be released, unless it has been used by then. */
  expiryOf(hold: Hold): number {
    if (hold.kind === 'backfill') return Infinity;
    return hold.kind === 'instance' && this.#updateOf(hold) ? Infinity : hold.expiresAtMs;
  }

  #updateOf({ config }: Pick<Task, 'config'>): Update | undefined {
    return activeUpdateOf(this.#parts.indexes.entryOf(config));
  }
}
