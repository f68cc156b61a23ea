/** The order in which waiting requests will start, and when, if nothing new arrives. */
import { stopBudgetMs } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { tierRank } from '../../model/tiers.ts';
import type { Cluster } from '../cluster.ts';
import { hasAnyVictim } from '../planning/slot.ts';
import { FairQueue } from '../queue/fair-queue.ts';
import { countWaiting, type Request, waitingTasks } from '../queue/request.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { wouldPreempt } from './rehearsal.ts';
import { type Booking, startOf, Timeline } from './timeline.ts';

/** Hosts, tasks and roles looked at. Beyond this, the rest are listed by tier and age, with no time. */
const MAX_LOOKS = 500_000;
/** As in placement. */
const TASKS_PER_TURN = 100;
/** Each is a search of every host. */
const MAX_PREEMPTIONS_TRIED = 3;

export interface Start {
  readonly request: Request;
  /** Of its next task, or of the gang. Undefined if unknown. */
  readonly atMs: number | undefined;
  /** Where, if that is known. */
  readonly hosts: readonly HostEntry[];
  /** Other tasks are being stopped or moved for it, or will be. */
  readonly displaces?: true;
}

const hostsOf = (booking: Booking): HostEntry[] => [...new Set(booking.map(({ entry }) => entry))];

/** It yields now and then. With `last`, it may leave out what is behind that job. */
export function* startsInOrder(cluster: Cluster, last?: string): Generator<void, Start[]> {
  const { ledger, queue, clock } = cluster;
  const timeline = new Timeline(ledger, clock.now());
  const requests = queue.all().map((request) => ({ ...request }));
  const left = new Map(requests.map((request) => [request, countWaiting(cluster, request)]));
  const starts = new Map<Request, Start>();
  const isWaiting = (request: Request): boolean =>
    cluster.tables.configs.get(request.config.key) === request.config &&
    countWaiting(cluster, request) > 0;
  const { order, take } = orderAsBooked(cluster);

  function note(request: Request, count: number, start: Omit<Start, 'request'>): void {
    ensure(starts, request, () => ({ request, ...start }));
    take(request, count);
    left.set(request, count === 0 ? 0 : left.get(request)! - count);
    if (left.get(request)! > 0) order.add(request);
  }

  // Those that hold room come first. Others are booked before them only if they will be done in time.
  let held: { request: Request; booking: Booking }[] = [];
  let preemptionsTried = 0;
  for (const request of requests) {
    if (!isWaiting(request)) continue;
    const count = request.gang ? left.get(request)! : 1;
    const mayTry = preemptionsTried < MAX_PREEMPTIONS_TRIED;
    if (mayTry && isAboutToPreempt(cluster, request)) preemptionsTried++;
    const displacing = whenDisplaced(cluster, request, mayTry);
    const hosts = heldHostsOf(cluster, request);
    if (displacing) note(request, request.gang ? count : left.get(request)!, displacing);
    else if (hosts.length > 0) {
      const booking = yield* timeline.soonest(request, count, hosts);
      if (booking.length > 0) held.push({ request, booking });
      note(request, count, { atMs: booking.length > 0 ? startOf(booking) : undefined, hosts });
    } else if (!queue.isImpossible(request)) order.add(request);
    yield;
  }
  held.sort((a, b) => startOf(a.booking) - startOf(b.booking));

  const isLast = ({ config }: Request): boolean => config.job === last;
  let unseen = requests.filter(
    (request) =>
      !starts.has(request) &&
      !queue.isImpossible(request) &&
      (last === undefined || isLast(request)),
  ).length;
  for (let looks = 0; unseen > 0 && timeline.looks + looks < MAX_LOOKS; looks += order.laneCount) {
    const turn = order.next();
    if (!turn) break;
    const { request } = turn;
    order.delete(request);
    const isFirst = !starts.has(request);
    if (isFirst && (last === undefined || isLast(request))) unseen--;
    if (!isWaiting(request)) continue;
    const count = request.gang
      ? left.get(request)!
      : isFirst
        ? 1
        : Math.min(turn.tasks, TASKS_PER_TURN, left.get(request)!);
    const home = request.sticky && ledger.host(request.sticky.host);
    let booking = yield* timeline.soonest(request, count, home && [home]);
    while (
      held.length > 0 &&
      booking.length > 0 &&
      endOf(cluster, request, booking) > startOf(held[0]!.booking)
    ) {
      timeline.book(held[0]!.request, held[0]!.booking);
      held = held.slice(1);
      booking = yield* timeline.soonest(request, count, home && [home]);
    }
    timeline.book(request, booking);
    request.order = cluster.tables.tasks.nextKey + looks;
    request.sinceMs = clock.now();
    note(request, booking.length, {
      atMs: booking.length > 0 ? startOf(booking) : undefined,
      hosts: hostsOf(booking),
    });
    yield;
  }

  const rest = requests
    .filter((request) => !starts.has(request))
    .sort((a, b) => a.order - b.order)
    .map((request) => ({ request, atMs: undefined, hosts: [] }));
  const rankOf = ({ request }: Start): number =>
    queue.isImpossible(request) ? -9 : tierRank(request.demand.tier);
  return [...starts.values(), ...rest]
    .filter(({ request }) => isWaiting(request))
    .sort((a, b) => rankOf(b) - rankOf(a));
}

function endOf({ estimates }: Cluster, { config }: Request, booking: Booking): number {
  return startOf(booking) + (estimates.runMs(config) ?? Infinity);
}

/** The queue's own order, with what has been booked counted as in use. */
function orderAsBooked({ ledger }: Cluster): {
  order: FairQueue;
  take(request: Request, tasks: number): void;
} {
  const { shares, estimates, clock } = ledger;
  const use = new Map<string, number>();
  const useOf = (role: string): number => ensure(use, role, () => shares.useOf(role));
  const underWay = new Set<string>();
  const order = new FairQueue({
    estimates,
    clock,
    shares: {
      useOf,
      weightOf: (role) => shares.weightOf(role),
      partOf: (config) => shares.partOf(config),
    },
    instancesOf: (config) => ledger.instancesOf(config),
    isUnderWay: (job) => underWay.has(job) || ledger.isUnderWay(job),
  });
  function take({ config, demand: { role }, gang }: Request, tasks: number): void {
    if (tasks === 0) return;
    use.set(role, useOf(role) + ((gang ? 1 : tasks) * shares.partOf(config)) / 2);
    underWay.add(config.job);
  }
  return { order, take };
}

function heldHostsOf({ ledger, tables }: Cluster, { config, sticky }: Request): HostEntry[] {
  const holds = [...(ledger.backfills.get(config) ?? [])].filter(({ key }) =>
    sticky ? key === sticky.task : !tables.tasks.get(key)?.lineage.home,
  );
  return [...new Set(holds.map(({ host }) => ledger.host(host)!))];
}

const isAboutToPreempt = (cluster: Cluster, { config, failedAt }: Request): boolean =>
  failedAt.preempt === undefined &&
  cluster.ledger.preemptingFor(config) === 0 &&
  hasAnyVictim(cluster, config);

/** When the tasks that are stopped or moved for it will be gone, if there are any. */
function whenDisplaced(
  cluster: Cluster,
  request: Request,
  mayTry: boolean,
): Omit<Start, 'request'> | undefined {
  const { ledger, tables, settings, clock } = cluster;
  if (mayTry && isAboutToPreempt(cluster, request) && wouldPreempt(cluster, request)) {
    const atMs = Math.max(clock.now(), request.sinceMs + settings.preemptionDelayMs);
    return { atMs, hosts: [], displaces: true };
  }
  if (ledger.preemptingFor(request.config) === 0) return undefined;
  const { preempting } = waitingTasks(cluster, request, 1);
  const holds = preempting.slice(0, request.gang ? Infinity : 1).flatMap(({ key }) => {
    const hold = tables.holds.get(key);
    return hold?.kind === 'preemption' ? hold : [];
  });
  if (holds.length === 0) return undefined;
  const atMs = holds
    .flatMap(({ awaited }) => awaited.flatMap((key) => tables.tasks.get(key) ?? []))
    .reduce(
      (most, { event, config }) => Math.max(most, event.atMs + stopBudgetMs(config.spec)),
      clock.now(),
    );
  const hosts = [...new Set(holds.map(({ host }) => ledger.host(host)!))];
  // Nothing tells how long a service's successor will take to be healthy.
  return { atMs: holds.some(({ gap }) => gap) ? undefined : atMs, hosts, displaces: true };
}
