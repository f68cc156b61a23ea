import { ensure } from '../../model/maps.ts';
import { dominantShare } from '../../model/resources.ts';
import { SortedSet } from '../../model/sorted-set.ts';
import type { Config } from '../../model/task.ts';
import { tierRank } from '../../model/tiers.ts';
import type { Demand } from '../rules/demand.ts';
import type { Shares } from '../state/shares.ts';

/** A turn may put a role this far ahead of the next, so that equals do not swap after every task. */
const SHARE_PER_TURN = 0.001;

export interface Queued {
  readonly config: Config;
  readonly demand: Demand;
  /** Its place among equals; lower is sooner. It must not change while queued. */
  order: number;
}

/** The groups of one role in one tier. */
interface Lane<G> {
  readonly role: string;
  readonly rank: number;
  readonly groups: SortedSet<G>;
}

const inLaneOrder = (a: Queued, b: Queued): number =>
  b.demand.priority - a.demand.priority || a.order - b.order || a.config.key - b.config.key;

const laneName = ({ tier, role }: Demand): string => `${tierRank(tier)} ${role}`;

/** Serves groups by tier, then the role with the least dominant share, then by priority. */
export class FairQueue<G extends Queued> {
  readonly #shares: Shares;
  readonly #lanes = new Map<string, Lane<G>>();

  constructor(shares: Shares) {
    this.#shares = shares;
  }

  add(group: G): void {
    const { role, tier } = group.demand;
    const newLane = (): Lane<G> => ({
      role,
      rank: tierRank(tier),
      groups: new SortedSet<G>(inLaneOrder),
    });
    ensure(this.#lanes, laneName(group.demand), newLane).groups.add(group);
  }

  delete(group: G): void {
    const name = laneName(group.demand);
    const lane = this.#lanes.get(name);
    lane?.groups.delete(group);
    if (lane?.groups.size === 0) this.#lanes.delete(name);
  }

  /** Whose turn it is, and how many tasks it may place before another role's turn comes. */
  next(): { readonly group: G; readonly tasks: number } | undefined {
    let best: Lane<G> | undefined;
    let bestShare = Infinity;
    let nextShare = Infinity;
    for (const lane of this.#lanes.values()) {
      if (best && lane.rank < best.rank) continue;
      const share = this.#shares.of(lane.role);
      const sameTier = best !== undefined && lane.rank === best.rank;
      const order = (of: Lane<G>): number => of.groups.first()!.order;
      if (best && sameTier && (share - bestShare || order(lane) - order(best)) >= 0) {
        nextShare = Math.min(nextShare, share);
        continue;
      }
      nextShare = sameTier ? bestShare : Infinity;
      best = lane;
      bestShare = share;
    }
    const group = best?.groups.first();
    if (!group) return undefined;
    const perTask = dominantShare(group.config.spec.resources, this.#shares.total);
    const lead = nextShare - bestShare + SHARE_PER_TURN;
    return { group, tasks: Math.max(1, Math.floor(lead / perTask)) };
  }
}
