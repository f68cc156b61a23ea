import { type Clock, HOUR } from '../../model/clock.ts';
import { ensure, tally } from '../../model/maps.ts';
import { dominantShare, NO_RESOURCES, plus, type Resources } from '../../model/resources.ts';
import { isEnded } from '../../model/status.ts';
import { type Config, enteredAtMs, type Task } from '../../model/task.ts';
import type { Rank } from '../../model/tiers.ts';
import { type Indexes, startedTogether } from '../../store/indexes.ts';

/** Use counts half as much once it is this old. */
export const HALF_LIFE_MS = 6 * HOUR;
/** Use that is older than this is not worth recounting at a start. */
const FORGOTTEN_MS = 8 * HALF_LIFE_MS;

interface RoleShare {
  used: Resources;
  /** A fading average of `used`, up to `atMs`. */
  recent: Resources;
  atMs: number;
  /** Its tasks by priority: those that are not preemptible, and those that are. */
  readonly priorities: readonly [Map<number, number>, Map<number, number>];
}

const fading = (ageMs: number): number => 2 ** (-ageMs / HALF_LIFE_MS);

/** Who holds how much of the cluster, and who did recently. */
export class Shares {
  total: Resources = NO_RESOURCES;
  readonly #indexes: Indexes;
  readonly #clock: Clock;
  readonly #roles = new Map<string, RoleShare>();
  #preemptibleTasks = 0;

  constructor(indexes: Indexes, clock: Clock) {
    this.#indexes = indexes;
    this.#clock = clock;
  }

  add({ role, tier, priority }: Rank, resources: Resources, times: 1 | -1): void {
    const share = this.#upToNow(role);
    share.used = plus(share.used, resources, times);
    tally(share.priorities[tier.preemptible ? 1 : 0], priority, times);
    if (tier.preemptible) this.#preemptibleTasks += times;
  }

  /** Recent use is not stored. A new leader recounts it from the tasks that it has loaded. */
  recount(tasks: Iterable<Task>): void {
    const nowMs = this.#clock.now();
    const parts = new Map<Config, number>();
    for (const task of tasks) {
      const endedAgoMs = isEnded(task.status) ? Math.max(0, nowMs - task.event.atMs) : 0;
      const startMs = endedAgoMs < FORGOTTEN_MS ? enteredAtMs(task, 'ASSIGNED') : undefined;
      if (startMs === undefined || startMs > nowMs) continue;
      tally(parts, task.config, fading(endedAgoMs) - fading(nowMs - startMs));
    }
    for (const [{ spec }, part] of parts) {
      const share = this.#upToNow(spec.role);
      share.recent = plus(share.recent, spec.resources, part);
    }
  }

  /** Each role's recent use, for a simulation to `adopt`. */
  recentUse(): Map<string, Resources> {
    return new Map(Array.from(this.#roles.keys(), (role) => [role, this.#upToNow(role).recent]));
  }

  adopt(recentUse: ReadonlyMap<string, Resources>): void {
    for (const [role, recent] of recentUse) this.#upToNow(role).recent = recent;
  }

  /** The role's dominant share of the cluster now. */
  of(role: string): number {
    return dominantShare(this.#roles.get(role)?.used ?? NO_RESOURCES, this.total);
  }

  /**
   * What fair share evens out: the mean of the role's share now and its recent share. By recent use
   * alone, roles would take the whole cluster in turns.
   */
  useOf(role: string): number {
    if (!this.#roles.has(role)) return 0;
    const { used, recent } = this.#upToNow(role);
    return dominantShare(plus(used, recent), this.total) / 2;
  }

  weightOf(role: string): number {
    return this.#indexes.quotas.get(role)?.weight ?? 1;
  }

  /** The part of the cluster that one start takes: a task, or a whole gang. */
  partOf(config: Config): number {
    const part = dominantShare(config.spec.resources, this.total);
    return part * startedTogether(this.#indexes, config);
  }

  /**
   * The priorities of the placed tasks that only priority ranks against this one: same role,
   * equally preemptible.
   */
  rivalPriorities({ role, tier }: Rank): number[] {
    return [...(this.#roles.get(role)?.priorities[tier.preemptible ? 1 : 0].keys() ?? [])];
  }

  /** Whether any task on any host could be preempted for this one. */
  hasVictimsFor(rank: Rank): boolean {
    if (rank.tier.borrowed) return false;
    if (!rank.tier.preemptible && this.#preemptibleTasks > 0) return true;
    return this.rivalPriorities(rank).some((priority) => priority < rank.priority);
  }

  #upToNow(role: string): RoleShare {
    const nowMs = this.#clock.now();
    const share = ensure(
      this.#roles,
      role,
      (): RoleShare => ({
        used: NO_RESOURCES,
        recent: NO_RESOURCES,
        atMs: nowMs,
        priorities: [new Map(), new Map()],
      }),
    );
    if (nowMs > share.atMs) {
      share.recent = plus(
        share.used,
        plus(share.recent, share.used, -1),
        fading(nowMs - share.atMs),
      );
      share.atMs = nowMs;
    }
    return share;
  }
}
