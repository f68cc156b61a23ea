/** The one order in which requests are placed, preempt and hold room. docs/scheduling.md explains it. */
import { HOUR, MINUTE } from '../../model/clock.ts';
import { ensure } from '../../model/maps.ts';
import { SortedSet } from '../../model/sorted-set.ts';
import type { Config } from '../../model/task.ts';
import { tierRank } from '../../model/tiers.ts';
import { USUAL_RUN_MS } from '../state/estimates.ts';
import type { Ledger } from '../state/ledger.ts';
import type { Request } from './request.ts';

/** A turn may put a role this far ahead of the next, so that equals do not swap after every task. */
const USE_PER_TURN = 0.0005;
/** A job that has yet to start counts as this much use for each doubling of its work. */
const USE_PER_DOUBLING = 0.2;
/** Work is time on the whole cluster. The doublings count from here. */
const LITTLE_WORK_MS = MINUTE;
/** A request that has had nothing placed for this long goes first. */
export const OVERDUE_MS = 36 * HOUR;
/** A role with more requests than this waits behind its own work, so neither their age nor their shortness earns it anything. */
const DEEP_QUEUE = 10;

export type State = Pick<Ledger, 'estimates' | 'clock' | 'instancesOf'> & {
  readonly shares: Pick<Ledger['shares'], 'useOf' | 'weightOf' | 'partOf'>;
  isUnderWay(job: string): boolean;
};

/** A request with its place in the order. */
export interface Turn {
  readonly request: Request;
  /** How many tasks it may place before another role's turn comes. */
  readonly tasks: number;
  /** Lower is sooner, within a tier. */
  readonly score: number;
  /** It goes before the shorter jobs of its role. */
  readonly isByAge: boolean;
  readonly size: number;
}

interface Sized {
  readonly request: Request;
  /** Its job's work, in doublings, so that jobs of about one size are equals and take turns. */
  readonly size: number;
}

interface Queued extends Sized {
  readonly lane: string;
}

const lastQueued = new WeakMap<Request, Queued>();

/** The requests of one role in one tier. */
interface Lane {
  readonly rank: number;
  readonly bySize: SortedSet<Queued>;
  readonly byAge: SortedSet<Queued>;
}

const byPriority = (a: Sized, b: Sized): number =>
  b.request.demand.priority - a.request.demand.priority;
const byOrder = ({ request: a }: Sized, { request: b }: Sized): number =>
  a.order - b.order || a.config.key - b.config.key || (a.sticky?.task ?? 0) - (b.sticky?.task ?? 0);
const byAge = (a: Sized, b: Sized): number => byPriority(a, b) || byOrder(a, b);
const bySize = (a: Sized, b: Sized): number => byPriority(a, b) || a.size - b.size || byOrder(a, b);

/** A sticky task can go on one host alone, so it goes before every tier, unless it borrows. */
const rankOf = ({ sticky, demand }: Request): number =>
  tierRank(demand.tier) + (sticky && !demand.tier.borrowed ? 5 : 0);

const laneName = (request: Request): string => `${rankOf(request)} ${request.demand.role}`;

/** Negative if `a` goes first. They may come from different queues. */
export function compareTurns(a: Turn, b: Turn): number {
  const byTier = rankOf(b.request) - rankOf(a.request);
  if (byTier !== 0 || a.request.demand.role !== b.request.demand.role)
    return byTier || a.score - b.score || a.size - b.size || byOrder(a, b);
  return a.isByAge || b.isByAge ? byAge(a, b) : bySize(a, b);
}

/** Of requests that have been in some queue: those that would get each lane's next `count` turns. */
export function firstOfEachLane(requests: readonly Request[], count: number): Request[] {
  const lanes = new Map<string, Queued[]>();
  for (const request of requests) {
    const queued = lastQueued.get(request)!;
    ensure(lanes, queued.lane, () => []).push(queued);
  }
  return [...lanes.values()].flatMap((lane) => {
    if (lane.length <= count) return lane.map(({ request }) => request);
    const oldest = lane.reduce((a, b) => (byAge(a, b) <= 0 ? a : b));
    return [...new Set([oldest, ...lane.sort(bySize).slice(0, count)])].map(
      ({ request }) => request,
    );
  });
}

export class FairQueue {
  readonly #state: State;
  readonly #isPassedOver: (request: Request) => boolean;
  readonly #lanes = new Map<string, Lane>();
  readonly #queued = new Map<Request, Queued>();

  /** A request that `isPassedOver` goes before the shorter ones of its role, if it is the oldest. */
  constructor(state: State, isPassedOver: (request: Request) => boolean = () => false) {
    this.#state = state;
    this.#isPassedOver = isPassedOver;
  }

  get size(): number {
    return this.#queued.size;
  }

  get laneCount(): number {
    return this.#lanes.size;
  }

  add(request: Request): void {
    this.delete(request);
    const queued = { request, size: this.#sizeOf(request.config), lane: laneName(request) };
    const lane = ensure(this.#lanes, queued.lane, () => ({
      rank: rankOf(request),
      bySize: new SortedSet<Queued>(bySize),
      byAge: new SortedSet<Queued>(byAge),
    }));
    lane.bySize.add(queued);
    lane.byAge.add(queued);
    this.#queued.set(request, queued);
    lastQueued.set(request, queued);
  }

  delete(request: Request): void {
    const queued = this.#queued.get(request);
    if (!queued) return;
    const lane = this.#lanes.get(queued.lane)!;
    lane.bySize.delete(queued);
    lane.byAge.delete(queued);
    if (lane.byAge.size === 0) this.#lanes.delete(queued.lane);
    this.#queued.delete(request);
  }

  /** Whose turn it is. */
  next(): Turn | undefined {
    let rank = -Infinity;
    for (const lane of this.#lanes.values()) rank = Math.max(rank, lane.rank);
    let best: Turn | undefined;
    let nextScore = Infinity;
    for (const lane of this.#lanes.values()) {
      if (lane.rank < rank) continue;
      const turn = this.#firstIn(lane);
      const isBetter = !best || compareTurns(turn, best) < 0;
      nextScore = Math.min(nextScore, isBetter ? (best?.score ?? Infinity) : turn.score);
      if (isBetter) best = turn;
    }
    if (!best || best.score < 0) return best;
    const { shares } = this.#state;
    const { config, demand } = best.request;
    const isDeep = this.#lanes.get(laneName(best.request))!.byAge.size > DEEP_QUEUE;
    const owed =
      isDeep || this.#state.isUnderWay(config.job)
        ? this.#firstOwed(rank, best.request)
        : undefined;
    if (owed) return owed;
    const lead = (nextScore - best.score) * shares.weightOf(demand.role) + USE_PER_TURN;
    return { ...best, tasks: Math.max(1, Math.floor((2 * lead) / shares.partOf(config))) };
  }

  /**
   * Of the roles with less use than that request's. Their jobs let shorter ones start first, but not the
   * further tasks of a job that is under way, or a deep queue: those may keep the whole cluster for days.
   */
  #firstOwed(rank: number, than: Request): Turn | undefined {
    const { shares } = this.#state;
    const useOf = ({ demand: { role } }: Request): number =>
      shares.useOf(role) / shares.weightOf(role);
    let first: Turn | undefined;
    for (const lane of this.#lanes.values()) {
      if (lane.rank < rank || useOf(lane.byAge.first()!.request) >= useOf(than)) continue;
      const turn = this.#firstIn(lane);
      if (!first || compareTurns(turn, first) < 0) first = turn;
    }
    return first && { ...first, score: useOf(first.request) };
  }

  #firstIn(lane: Lane): Turn {
    const { shares, clock } = this.#state;
    const oldest = lane.byAge.first()!;
    const waitedMs = clock.now() - oldest.request.sinceMs;
    const isOverdue = waitedMs >= OVERDUE_MS;
    const isByAge = isOverdue || this.#isPassedOver(oldest.request);
    const { request, size } = isByAge ? oldest : lane.bySize.first()!;
    const { role } = request.demand;
    const use = shares.useOf(role) + (isOverdue ? 0 : this.#handicapOf(request.config));
    const goesFirst = isOverdue && lane.byAge.size <= DEEP_QUEUE;
    return {
      request,
      tasks: 1,
      score: goesFirst ? -waitedMs : use / shares.weightOf(role),
      isByAge,
      size,
    };
  }

  /** Lets short jobs start early. A job that is under way has none, whatever the size of its tasks. */
  #handicapOf(config: Config): number {
    const { shares, estimates } = this.#state;
    const runMs = estimates.runMs(config) ?? 0;
    if (runMs === Infinity || this.#state.isUnderWay(config.job)) return 0;
    return USE_PER_DOUBLING * Math.log2(1 + (runMs * shares.partOf(config)) / LITTLE_WORK_MS);
  }

  /** A service has no length, and goes before its role's batch work. */
  #sizeOf(config: Config): number {
    const state = this.#state;
    const runMs = state.estimates.runMs(config) ?? USUAL_RUN_MS;
    if (runMs === Infinity) return -1;
    const starts = config.spec.gang ? 1 : state.instancesOf(config);
    return Math.round(Math.log2(1 + runMs * starts * state.shares.partOf(config)));
  }
}
