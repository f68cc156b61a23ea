import type { Random } from '../../model/clock.ts';
import { must } from '../../model/errors.ts';
import { type Config, NONE, type Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { changeStatus } from '../tasks/lifecycle.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Ledger } from '../state/ledger.ts';
import { bestHosts } from '../scoring/ranking.ts';
import { covers } from '../../model/room.ts';
import { constraintVetoes } from '../rules/rules.ts';

/** Places up to `limit` of a group's tasks on these hosts, and returns how many it placed. */
export function placeGroup(
  cluster: Cluster,
  config: Config,
  seats: ArrayLike<number>,
  limit: number,
): number {
  const { unreserved, reserved } = waitingTasks(cluster, config, limit);
  // A task with room on its way goes last, but is not kept from room that is here already.
  const tasks = [...unreserved, ...reserved].slice(0, limit);
  let placed = 0;
  for (const some of byMode(cluster.ledger, seats)) {
    if (placed === tasks.length) break;
    for (const entry of bestHosts(cluster.ledger, config, some, tasks.length - placed)) {
      assign(cluster, tasks[placed++]!, entry);
    }
  }
  return placed;
}

/** Hosts that are scheduled for maintenance come after all others. */
function byMode(ledger: Ledger, seats: ArrayLike<number>): ArrayLike<number>[] {
  if (ledger.scheduled.size === 0) return [seats];
  const all = Array.from(seats);
  return [false, true].map((last) => all.filter((seat) => ledger.scheduled.has(seat) === last));
}

/** The oldest PENDING tasks of a group: at least `limit` for which no preemption holds room, if it has them. */
export function waitingTasks(
  { indexes, ledger, tables }: Cluster,
  config: Config,
  limit: number,
): { unreserved: Task[]; reserved: Task[] } {
  const unreserved: Task[] = [];
  const reserved: Task[] = [];
  for (const key of indexes.pending.get(config)?.take(limit + ledger.reservedFor(config)) ?? []) {
    const isReserved = tables.reservations.get(key)?.kind === 'preemption';
    (isReserved ? reserved : unreserved).push(tables.tasks.get(key)!);
  }
  return { unreserved, reserved };
}

/** Places each task whose victims on this host have made enough room. */
export function redeemReservations(cluster: Cluster, entry: HostEntry): void {
  const { ledger, tables } = cluster;
  if (entry.link !== 'up') return;
  for (const reservation of entry.reservations) {
    if (reservation.kind !== 'preemption') continue;
    const { key, config } = reservation;
    const demand = ledger.demandOf(config);
    if (!covers(ledger.offerOn(entry, reservation), demand.need)) continue;
    // Dropped first, since it counts against the job's own limits.
    tables.reservations.delete(key);
    if (constraintVetoes(entry.host, demand, ledger.siblingsOf(config.job)).length === 0) {
      assign(cluster, must(tables.tasks.get(key), 'the task of a reservation'), entry);
    }
  }
}

export function assign(cluster: Cluster, task: Task, entry: HostEntry): void {
  const { need } = cluster.ledger.demandOf(task.config);
  const placement = {
    host: entry.host.name,
    ports: need.ports > 0 ? choosePorts(entry, need.ports, cluster.random) : NONE,
    gpus: need.gpu > 0 ? entry.usage.chooseGpus(entry.host, need.gpu) : NONE,
  };
  changeStatus(cluster, task, 'ASSIGNED', { placement });
}

/** At random, so that a port is seldom reused while stale clients still call it. */
function choosePorts({ host, portsInUse }: HostEntry, count: number, random: Random): number[] {
  const { first, last } = host.ports;
  const chosen: number[] = [];
  let port = first + Math.floor(random() * (last - first + 1));
  // The veto rules have shown that enough are free.
  while (chosen.length < count) {
    if (!portsInUse.has(port)) chosen.push(port);
    port = port === last ? first : port + 1;
  }
  return chosen;
}
