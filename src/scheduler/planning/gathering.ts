/**
 * Keeps a large task from starving while small ones refill every gap. Once it has waited long
 * enough, one host holds the room that it frees until the task fits. The other hosts stay in use.
 */
import { isLongRunning } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { combine, covers, type Room, sizeOf } from '../../model/room.ts';
import { isStopping } from '../../model/status.ts';
import type { Config } from '../../model/task.ts';
import { tierRank } from '../../model/tiers.ts';
import type { Cluster } from '../cluster.ts';
import { hostsToTry, type Request, waitingTasks } from '../queue/request.ts';
import { aheadOf, couldEverHold } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';
import { apply } from './apply.ts';

/** At most this share of the hosts gather at once, but always at least one. */
const SHARE_OF_HOSTS = 0.05;
const LOOKS_PER_DELAY = 6;
const TESTS_PER_STEP = 5000;

export function gathering(cluster: Cluster): Activity {
  const { ledger, settings, indexes, queue, tables } = cluster;
  let look: Generator<void, void> | undefined;
  let nextLookMs = NOW;

  function* lookOver(nowMs: number): Generator<void, void> {
    const { version } = ledger.changes;
    const all = ledger.hosts();
    const eventual = new Map<HostEntry, Room>();
    const suits = (config: Config, entry: HostEntry): boolean => {
      const demand = ledger.demandOf(config);
      const room = (): Room =>
        aheadOf(ledger, entry, config).reduce(
          (left, other) => combine(left, ledger.demandOf(other).need, -1),
          ensure(eventual, entry, () => eventualRoom(cluster, entry)),
        );
      return (
        entry.link === 'up' &&
        couldEverHold(entry, demand, ledger.siblingsOf(config.job)) &&
        covers(room(), demand.need)
      );
    };
    const gathered = tables.holds.all().filter(({ kind }) => kind === 'gathering');
    const releases = gathered.filter(({ config, host }) => !suits(config, ledger.host(host)!));
    apply(cluster, { releases });
    const served = new Set(gathered.filter((h) => !releases.includes(h)).map((h) => h.config));
    const starving = queue
      .blocked()
      .filter(({ sticky, config }) => !sticky && !served.has(config))
      .filter(({ failedAt }) => failedAt.gather !== version)
      .map((request) => ({
        request,
        rank: tierRank(request.demand.tier),
        sinceMs: stuckSinceMs(cluster, request),
      }))
      .filter(({ sinceMs }) => nowMs - sinceMs >= settings.gatherDelayMs)
      .sort((a, b) => b.rank - a.rank || a.sinceMs - b.sinceMs);

    let tests = 0;
    for (const { request } of starving) {
      if (served.size >= Math.max(1, SHARE_OF_HOSTS * ledger.links.up)) return;
      const { config, demand } = request;
      const [task] = waitingTasks(cluster, request, 1).unserved;
      // A task can have only one hold, and the one that it has is worth more than a new gathering.
      if (!task || tables.holds.get(task.key)) continue;
      const hosts = hostsToTry(ledger, request, 'gather');
      const lacks = (entry: HostEntry): number => sizeOf(combine(demand.need, entry.offer, -1));
      const [nearest] = (hosts === 'all' ? all : hosts)
        .filter((entry) => entry.holds.every(({ kind }) => kind === 'instance'))
        .filter((entry) => suits(config, entry))
        .sort((a, b) => lacks(a) - lacks(b));
      if (nearest) {
        const host = nearest.host.name;
        apply(cluster, { holds: [{ kind: 'gathering', key: task.key, config, host }] });
        served.add(config);
      } else request.failedAt.gather = version;
      tests += all.length;
      if (tests >= TESTS_PER_STEP) {
        tests = 0;
        yield;
      }
    }
  }

  return (nowMs) => {
    if (!look && indexes.pending.size === 0) return NEVER;
    if (!look && nowMs < nextLookMs) return nextLookMs;
    look ??= lookOver(nowMs);
    if (look.next().done) {
      look = undefined;
      nextLookMs = nowMs + Math.max(1, settings.gatherDelayMs / LOOKS_PER_DELAY);
    }
    return NOW;
  };
}

/** A long queue that is moving does not starve, and must not use up the few hosts that may gather. */
function stuckSinceMs(cluster: Cluster, request: Request): number {
  const [oldest] = waitingTasks(cluster, request, 1).unserved;
  return Math.max(oldest?.event.atMs ?? Infinity, request.placedAtMs);
}

/**
 * A host's room once its batch tasks have ended. Services never end, so their room is not counted.
 */
function eventualRoom({ ledger }: Cluster, entry: HostEntry): Room {
  const usage = entry.usage.copy();
  for (const { config, status, gpus } of ledger.tasksOn(entry)) {
    if (!isLongRunning(config.spec) || isStopping(status)) {
      usage.add(ledger.demandOf(config).need, gpus, -1);
    }
  }
  for (const hold of entry.holds) {
    if (hold.kind === 'instance' && !isLongRunning(hold.config.spec))
      usage.add(hold.need, hold.gpus, -1);
  }
  return usage.roomOn(entry.host);
}
