import { ensure } from '../../model/maps.ts';
import { dominantShare } from '../../model/resources.ts';
import { SortedSet } from '../../model/sorted-set.ts';
import { tierRank } from '../../model/tiers.ts';
import type { Shares } from '../state/shares.ts';
import type { Request } from './request.ts';

/** A turn may put a role this far ahead of the next, so that equals do not swap after every task. */
const SHARE_PER_TURN = 0.001;

/** The requests of one role in one tier. */
interface Lane {
  readonly role: string;
  readonly rank: number;
  readonly requests: SortedSet<Request>;
}

const inLaneOrder = (a: Request, b: Request): number =>
  b.demand.priority - a.demand.priority || a.order - b.order || a.config.key - b.config.key;

/** A sticky task can go on one host alone, so it goes before every tier. */
const rankOf = ({ sticky, demand }: Request): number => tierRank(demand.tier) + (sticky ? 4 : 0);

const laneName = (request: Request): string => `${rankOf(request)} ${request.demand.role}`;

/** Serves requests by tier, then the role with the least dominant share, then by priority. */
export class FairQueue {
  readonly #shares: Shares;
  readonly #lanes = new Map<string, Lane>();

  constructor(shares: Shares) {
    this.#shares = shares;
  }

  add(request: Request): void {
    const { role } = request.demand;
    const newLane = (): Lane => ({
      role,
      rank: rankOf(request),
      requests: new SortedSet<Request>(inLaneOrder),
    });
    ensure(this.#lanes, laneName(request), newLane).requests.add(request);
  }

  delete(request: Request): void {
    const name = laneName(request);
    const lane = this.#lanes.get(name);
    lane?.requests.delete(request);
    if (lane?.requests.size === 0) this.#lanes.delete(name);
  }

  /** Whose turn it is, and how many tasks it may place before another role's turn comes. */
  next(): { readonly request: Request; readonly tasks: number } | undefined {
    let best: Lane | undefined;
    let bestShare = Infinity;
    let nextShare = Infinity;
    for (const lane of this.#lanes.values()) {
      if (best && lane.rank < best.rank) continue;
      const share = this.#shares.of(lane.role);
      const sameTier = best !== undefined && lane.rank === best.rank;
      const order = (of: Lane): number => of.requests.first()!.order;
      if (best && sameTier && (share - bestShare || order(lane) - order(best)) >= 0) {
        nextShare = Math.min(nextShare, share);
        continue;
      }
      nextShare = sameTier ? bestShare : Infinity;
      best = lane;
      bestShare = share;
    }
    const request = best?.requests.first();
    if (!request) return undefined;
    const perTask = dominantShare(request.config.spec.resources, this.#shares.total);
    const lead = nextShare - bestShare + SHARE_PER_TURN;
    return { request, tasks: Math.max(1, Math.floor(lead / perTask)) };
  }
}
