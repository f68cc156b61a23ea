/**
 * Keeps a large task from starving while small ones refill every gap. Once it has waited long
 * enough, one host stops giving away what it frees until the task fits. The other hosts stay in use.
 */
import { isLongRunning } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { isStopping } from '../../model/status.ts';
import type { Config } from '../../model/task.ts';
import { tierRank } from '../../model/tiers.ts';
import type { Cluster } from '../cluster.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';
import { waitingTasks } from './fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Group, Placer } from './placer.ts';
import { combine, covers, type Room, sizeOf } from '../../model/room.ts';
import { constraintVetoes } from '../rules/rules.ts';

/** At most this share of the hosts gather at once, but always at least one. */
const SHARE_OF_HOSTS = 0.05;
const LOOKS_PER_DELAY = 6;
const TESTS_PER_STEP = 5000;

export function gathering(cluster: Cluster, placer: Placer): Activity {
  const { ledger, settings, indexes } = cluster;
  /** Hosts that have not opened since this tick are known to be of no use to the group. */
  const uselessAt = new WeakMap<Group, number>();
  let look: Generator<void, void> | undefined;
  let nextLookMs = NOW;

  function* lookOver(nowMs: number): Generator<void, void> {
    const { tick } = ledger;
    const hosts = ledger.hosts();
    const eventual = new Map<HostEntry, Room>();
    const suits = (config: Config, entry: HostEntry): boolean => {
      const demand = ledger.demandOf(config);
      return (
        entry.link === 'up' &&
        covers(entry.capacity, demand.need) &&
        covers(
          ensure(eventual, entry, () => eventualRoom(cluster, entry)),
          demand.need,
        ) &&
        constraintVetoes(entry.host, demand, ledger.siblingsOf(config.job)).length === 0
      );
    };
    const served = keepOnly(cluster, suits);
    const starving = placer
      .blocked()
      .filter((group) => !served.has(group.config) && uselessAt.get(group) !== tick)
      .map((group) => ({
        group,
        rank: tierRank(group.demand.tier),
        sinceMs: stuckSinceMs(cluster, group),
      }))
      .filter(({ sinceMs }) => nowMs - sinceMs >= settings.gatherDelayMs)
      .sort((a, b) => b.rank - a.rank || a.sinceMs - b.sinceMs);

    let tests = 0;
    for (const { group } of starving) {
      if (served.size >= Math.max(1, SHARE_OF_HOSTS * ledger.links.up)) return;
      const { config, demand } = group;
      const [task] = waitingTasks(cluster, config, 1).unreserved;
      if (!task) continue;
      const since = uselessAt.get(group) ?? -1;
      const lacks = (entry: HostEntry): number => sizeOf(combine(demand.need, entry.offer, -1));
      const [nearest] = hosts
        .filter((entry) => entry.openedAt > since && entry.reservations.length === 0)
        .filter((entry) => suits(config, entry))
        .sort((a, b) => lacks(a) - lacks(b));
      if (nearest) {
        const row = { key: task.key, config, host: nearest.host.name, awaited: [] };
        cluster.store.transact(() =>
          cluster.tables.reservations.put({ ...row, kind: 'gathering' }),
        );
        served.add(config);
      } else if (!demand.hasLimit) uselessAt.set(group, tick);
      tests += hosts.length;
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
function stuckSinceMs(cluster: Cluster, { config, placedAtMs }: Group): number {
  const [oldest] = waitingTasks(cluster, config, 1).unreserved;
  return Math.max(oldest?.event.atMs ?? Infinity, placedAtMs);
}

/** Ends each gathering that can no longer succeed, and returns the groups of the others. */
function keepOnly(
  { store, tables, ledger }: Cluster,
  suits: (config: Config, entry: HostEntry) => boolean,
): Set<Config> {
  const kept = new Set<Config>();
  store.transact(() => {
    for (const { key, kind, config, host } of tables.reservations.all()) {
      if (kind !== 'gathering') continue;
      if (suits(config, ledger.host(host)!)) kept.add(config);
      else tables.reservations.delete(key);
    }
  });
  return kept;
}

/** A host's room once its batch tasks have ended. Services never end, so waiting for them is waste. */
function eventualRoom({ ledger }: Cluster, entry: HostEntry): Room {
  const usage = entry.usage.copy();
  for (const { config, status, gpus } of ledger.tasksOn(entry)) {
    if (!isLongRunning(config.spec) || isStopping(status)) {
      usage.add(ledger.demandOf(config).need, gpus, -1);
    }
  }
  return usage.roomOn(entry.host);
}
