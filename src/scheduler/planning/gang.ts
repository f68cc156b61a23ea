/** Gives all the members of a gang hosts in one transaction, or none of them. */
import { countOf } from '../../model/ranges.ts';
import type { Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import type { Request } from '../queue/request.ts';
import { tasksThatFit } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { type Assignment, apply } from './apply.ts';
import { planFit, secured } from './fit.ts';
import { groupsOf } from './groups.ts';

/**
 * Returns how many it placed. Besides `seats`, it tries the hosts where it holds room, and those
 * that had room for some members at its last try.
 */
export function placeGang(cluster: Cluster, request: Request, seats: ArrayLike<number>): number {
  const { ledger, indexes, tables, store } = cluster;
  const { config, demand, gang } = request;
  const job = indexes.job(config.job)!;
  const members = (indexes.pending.get(config)?.take(Infinity) ?? [])
    .map((key) => tables.tasks.get(key)!)
    .sort((a, b) => a.instance - b.instance);
  // Its tasks are about to be replaced.
  if (job.unapplied.length > 0 || members.length !== countOf(job.intent)) return 0;
  const holds = members.flatMap(({ key }) => tables.holds.get(key) ?? []);

  const assignments = store.rehearse(() => {
    for (const { key, host } of holds.filter(({ kind }) => kind !== 'backfill')) {
      cluster.holds.release(key);
      // Work that waits on that host has no call on this room.
      for (const other of ledger.host(host)!.holds)
        if (other.kind === 'backfill') cluster.holds.release(other.key);
    }
    const hosts = new Set([...gang!.partRoom, ...holds.map(({ host }) => ledger.host(host)!)]);
    for (let i = 0; i < seats.length; i++) {
      if (ledger.columns.covers(seats[i]!, demand.need)) hosts.add(ledger.atSeat(seats[i]!));
    }
    return planGang(cluster, request, members, hosts);
  });
  if (assignments.length > 0) apply(cluster, { assignments });
  return assignments.length;
}

function planGang(
  cluster: Cluster,
  { config, gang }: Request,
  members: readonly Task[],
  hosts: Iterable<HostEntry>,
): Assignment[] {
  const { ledger } = cluster;
  const rooms = [...hosts]
    .filter((entry) => ledger.host(entry.host.name) === entry)
    .map((entry) => ({ entry, fits: tasksThatFit(ledger, entry, config) }))
    .filter(({ fits }) => fits > 0);
  const groups = groupsOf(config, rooms)
    .map((group) => ({ group, fits: group.reduce((sum, { fits }) => sum + fits, 0) }))
    // The fullest group that will do, so that the emptier ones stay whole for larger gangs.
    .sort((a, b) => a.fits - b.fits);
  for (const { group, fits } of groups) {
    if (fits < members.length) continue;
    const seats = secured(
      cluster,
      config,
      group.map(({ entry }) => entry.seat),
    );
    const { assignments } = planFit(cluster, members, seats);
    if (assignments.length === members.length) return assignments;
  }
  gang!.partRoom = new Set(rooms.map(({ entry }) => entry));
  gang!.lacks = members.length - (groups.at(-1)?.fits ?? 0);
  return [];
}
