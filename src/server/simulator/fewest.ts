/**
 * How few hosts would hold the work. Every task that can move is taken off its host and placed
 * again, the hardest to place first, on hosts that are brought into use only as they are needed.
 */
import { valuesOf } from '../../model/constraints.ts';
import { withinOf } from '../../model/gang.ts';
import { featuresOf, isPerHost, staysOnHost } from '../../model/job.ts';
import { ensure, tally } from '../../model/maps.ts';
import { NO_RESOURCES, plus, RESOURCE_NAMES, type Resources } from '../../model/resources.ts';
import { sizeOf } from '../../model/room.ts';
import { isOnHost } from '../../model/status.ts';
import { type Config, NONE, type Task } from '../../model/task.ts';
import { type FewestHosts, MAX_LISTED } from '../../protocol/simulation.ts';
import type { Cluster } from '../../scheduler/cluster.ts';
import { place, planFit } from '../../scheduler/planning/fit.ts';
import { newRequest, waitingTasks } from '../../scheduler/queue/request.ts';
import { fitsOn } from '../../scheduler/state/fit.ts';
import type { HostEntry } from '../../scheduler/state/host-entry.ts';
import { isInService } from './census.ts';
import type { World } from './world.ts';

export function findFewestHosts(world: World): FewestHosts {
  return world.cluster.store.rehearse(() => repack(world));
}

function repack({ cluster, report }: World): FewestHosts {
  const { ledger } = cluster;
  const hosts = ledger.hosts().filter(isInService);
  // A system job's tasks do not make a host needed: they go when it does.
  const isUsed = (entry: HostEntry): boolean =>
    ledger.tasksOn(entry).some(({ config }) => !isPerHost(config.spec));
  const usedNow = new Set(ledger.hosts().filter((entry) => entry.link === 'up' && isUsed(entry)));
  const work = withdrawAll(cluster);
  const total = [...work.values()].reduce((sum, count) => sum + count, 0);
  const demand = demandOfAll(cluster, work);

  const seats = hosts.filter(isUsed).map(({ seat }) => seat);
  const unused = new Set(
    mostUsefulFirst(
      hosts.filter((entry) => !isUsed(entry)),
      demand,
    ),
  );
  const atLeast = Math.max(seats.length, lowerBound(hosts, demand));
  const bringIn = (entry: HostEntry): void => {
    unused.delete(entry);
    seats.push(entry.seat);
  };
  let placed = 0;

  function pack(config: Config): void {
    const request = newRequest(ledger, config);
    const count = work.get(config)!;
    const group = groupFor(
      cluster,
      config,
      () => [...seats, ...Array.from(unused, ({ seat }) => seat)],
      count,
    );
    let left =
      count -
      place(cluster, request, group ? seats.filter((seat) => group.has(seat)) : seats, count);
    for (const entry of unused) {
      if (left === 0) break;
      if (group?.has(entry.seat) === false || !fitsOn(ledger, entry, config)) continue;
      bringIn(entry);
      left -= place(cluster, request, [entry.seat], left);
    }
    placed += count - left;
    report({ stage: 'packing, tasks', done: placed, total });
  }

  const { constrained, others } = hardestFirst(cluster, [...work.keys()]);
  constrained.forEach(pack);
  // At least this many hosts are needed in any case. Having them from the start mixes tasks of
  // different shapes.
  for (const entry of [...unused].slice(0, Math.max(0, atLeast - seats.length))) bringIn(entry);
  others.forEach(pack);

  const packed = new Set(hosts.filter(isUsed));
  const isNoBetter = placed < total || packed.size > usedNow.size;
  const staysAsItIs = isNoBetter && [...usedNow].every(isInService);
  const used = staysAsItIs ? usedNow : packed;
  return {
    count: used.size,
    atLeast: Math.min(atLeast, used.size),
    inUse: usedNow.size,
    tasks: total,
    unplaced: staysAsItIs ? 0 : total - placed,
    spare: hosts.flatMap((entry) => (used.has(entry) ? [] : entry.host.name)).slice(0, MAX_LISTED),
  };
}

/** For a gang that keeps together: the first group of these hosts with room for it, or else no host. */
function groupFor(
  cluster: Cluster,
  config: Config,
  seats: () => number[],
  count: number,
): Set<number> | undefined {
  const { ledger } = cluster;
  const within = withinOf(config.spec);
  if (within === undefined) return undefined;
  const groups = new Map<string, number[]>();
  for (const seat of seats()) {
    for (const value of valuesOf(ledger.atSeat(seat).host.attributes, within))
      ensure(groups, value, () => []).push(seat);
  }
  const tasks = waitingTasks(cluster, newRequest(ledger, config), count).unserved;
  const hasRoom = (group: number[]): boolean =>
    planFit(cluster, tasks, group).assignments.length === count;
  return new Set([...groups.values()].find(hasRoom));
}

/** Makes PENDING what can move and forgets what was. Returns how many of each there are. */
function withdrawAll({ tables, ledger, holds }: Cluster): Map<Config, number> {
  const work = new Map<Config, number>();
  for (const { key } of tables.holds.all()) holds.release(key);
  const moves = ({ status, config, host }: Task): boolean =>
    isOnHost(status) && !staysOnHost(config.spec) && ledger.host(host!)?.link === 'up';
  for (const task of tables.tasks.all()) {
    if (task.status === 'PENDING') tables.tasks.delete(task.key);
    if (!moves(task)) continue;
    const unplaced = { host: undefined, ports: NONE, gpus: NONE, dueAtMs: undefined };
    tables.tasks.put({ ...task, ...unplaced, status: 'PENDING' });
    tally(work, task.config);
  }
  return work;
}

function demandOfAll({ ledger }: Cluster, work: ReadonlyMap<Config, number>): Resources {
  return [...work].reduce(
    (sum, [config, count]) => plus(sum, ledger.demandOf(config).need, count),
    NO_RESOURCES,
  );
}

/** An offer's `gpu` is only what one task could get. */
const roomOf = ({ offer, host }: HostEntry): Resources => ({ ...offer, gpu: host.resources.gpu });

/** For each resource alone: the hosts that have most of it, until they have enough. */
function lowerBound(hosts: readonly HostEntry[], demand: Resources): number {
  const needed = RESOURCE_NAMES.map((name) => {
    const amounts = hosts.map((entry) => roomOf(entry)[name]).sort((a, b) => a - b);
    for (let short = demand[name]; short > 0 && amounts.length > 0; ) short -= amounts.pop()!;
    return hosts.length - amounts.length;
  });
  return Math.max(...needed);
}

/** Resources are weighted by how scarce they are. */
function mostUsefulFirst(hosts: readonly HostEntry[], demand: Resources): HostEntry[] {
  const supply = hosts.reduce((sum, entry) => plus(sum, roomOf(entry)), NO_RESOURCES);
  const worthOf = (room: Resources): number =>
    RESOURCE_NAMES.filter((name) => supply[name] > 0).reduce(
      (sum, name) => sum + (room[name] / supply[name]) * (demand[name] / supply[name]) ** 2,
      0,
    );
  return hosts
    .map((entry) => ({ entry, worth: worthOf(roomOf(entry)) }))
    .sort((a, b) => b.worth - a.worth)
    .map(({ entry }) => entry);
}

/**
 * `constrained` can go on some hosts only. In each list, those with limits come first, and then the
 * large.
 */
function hardestFirst(
  { ledger }: Cluster,
  configs: readonly Config[],
): { constrained: Config[]; others: Config[] } {
  const isConstrained = (config: Config): boolean => {
    const { need } = ledger.demandOf(config);
    const { spec } = config;
    return (
      need.gpu + need.revocableCpu > 0 ||
      featuresOf(spec).length > 0 ||
      Object.values(spec.constraints).some((wish) => wish.in ?? wish.notIn)
    );
  };
  const sorted = configs.toSorted((one, other) => {
    const [a, b] = [ledger.demandOf(one), ledger.demandOf(other)];
    return Number(b.isLiftedByJob) - Number(a.isLiftedByJob) || sizeOf(b.need) - sizeOf(a.need);
  });
  return {
    constrained: sorted.filter(isConstrained),
    others: sorted.filter((each) => !isConstrained(each)),
  };
}
