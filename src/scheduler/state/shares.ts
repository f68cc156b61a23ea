import { ensure, tally } from '../../model/maps.ts';
import { dominantShare, NO_RESOURCES, plus, type Resources } from '../../model/resources.ts';
import type { Rank } from '../../model/tiers.ts';

interface RoleShare {
  used: Resources;
  /** Its tasks by priority: those that are not preemptible, and those that are. */
  readonly priorities: readonly [Map<number, number>, Map<number, number>];
}

const newRoleShare = (): RoleShare => ({ used: NO_RESOURCES, priorities: [new Map(), new Map()] });

/** Who holds how much of the cluster. */
export class Shares {
  total: Resources = NO_RESOURCES;
  readonly #roles = new Map<string, RoleShare>();
  #preemptibleTasks = 0;

  add({ role, tier, priority }: Rank, resources: Resources, times: 1 | -1): void {
    const share = ensure(this.#roles, role, newRoleShare);
    share.used = plus(share.used, resources, times);
    tally(share.priorities[tier.preemptible ? 1 : 0], priority, times);
    if (tier.preemptible) this.#preemptibleTasks += times;
    if (share.priorities[0].size + share.priorities[1].size === 0) this.#roles.delete(role);
  }

  /** The role's dominant share. */
  of(role: string): number {
    return dominantShare(this.#roles.get(role)?.used ?? NO_RESOURCES, this.total);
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
    if (!rank.tier.preemptible && this.#preemptibleTasks > 0) return true;
    return this.rivalPriorities(rank).some((priority) => priority < rank.priority);
  }
}
