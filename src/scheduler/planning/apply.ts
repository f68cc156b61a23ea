/** Planning reads the cluster and returns a plan. Only this carries one out. */
import type { Random } from '../../model/clock.ts';
import type { Hold } from '../../model/hold.ts';
import { ensure } from '../../model/maps.ts';
import type { Status } from '../../model/status.ts';
import { type Config, type Eviction, NONE, type Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { changeStatus } from '../tasks/lifecycle.ts';

export interface Assignment {
  readonly task: Task;
  readonly entry: HostEntry;
}

/** Its parts are carried out in this order. */
export interface Plan {
  readonly releases?: readonly Hold[];
  readonly evictions?: readonly (Eviction & { readonly task: Task; readonly message: string })[];
  readonly assignments?: readonly Assignment[];
  readonly holds?: readonly Hold[];
}

const STATUS_OF: Record<Eviction['cause'], Status> = {
  drain: 'DRAINING',
  rebalance: 'DRAINING',
  preemption: 'PREEMPTING',
};

/** In one transaction: all of the plan, or none of it. Nothing may change between making it and this. */
export function apply(cluster: Cluster, plan: Plan): void {
  const { releases = [], evictions = [], assignments = [], holds = [] } = plan;
  cluster.store.transact(() => {
    for (const { key } of releases) cluster.holds.release(key);
    for (const { task, message, ...eviction } of evictions) {
      changeStatus(cluster, task, STATUS_OF[eviction.cause], { message, eviction });
    }
    // Release first, so that a task can have the room and the GPUs that were held for any of them.
    const kept = assignments.filter(({ task }) => cluster.holds.release(task.key));
    const borrows = borrowingTest(cluster, assignments);
    for (const each of assignments) assign(cluster, each, borrows(each.task.config));
    for (const { task } of kept) cluster.holds.keepForRollback(cluster.tables.tasks.get(task.key)!);
    for (const hold of holds) cluster.holds.put(hold);
  });
}

/** Whether the task that is assigned next is beyond its role's quota. A gang gets one answer. */
function borrowingTest(
  { quotaUse }: Cluster,
  assignments: readonly Assignment[],
): (config: Config) => boolean {
  const gangs = new Map<Config, boolean>();
  const gangBorrows = (config: Config): boolean =>
    quotaUse.coveredOf(config) < assignments.filter(({ task }) => task.config === config).length;
  return (config) =>
    config.spec.gang ? ensure(gangs, config, gangBorrows) : quotaUse.coveredOf(config) === 0;
}

function assign(cluster: Cluster, { task, entry }: Assignment, borrowed: boolean): void {
  const { ledger, random } = cluster;
  const { need } = ledger.demandOf(task.config);
  const placement = {
    host: entry.host.name,
    ports: need.ports > 0 ? choosePorts(entry, need.ports, random) : NONE,
    gpus: need.gpu > 0 ? entry.usage.chooseGpus(entry.host, need.gpu) : NONE,
    borrowed,
  };
  changeStatus(cluster, task, 'ASSIGNED', { placement });
}

/** At random, so that a port is seldom reused while stale clients still call it. */
function choosePorts({ host, portsInUse }: HostEntry, count: number, random: Random): number[] {
  const { first, last } = host.ports;
  const chosen: number[] = [];
  let port = first + Math.floor(random() * (last - first + 1));
  // The rules have shown that enough are free.
  while (chosen.length < count) {
    if (!portsInUse.has(port)) chosen.push(port);
    port = port === last ? first : port + 1;
  }
  return chosen;
}
