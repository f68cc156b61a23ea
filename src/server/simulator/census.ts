import { NO_RESOURCES, plus, type ResourceName } from '../../model/resources.ts';
import type { Census } from '../../protocol/simulation.ts';
import { viewOfAmounts } from '../../protocol/values.ts';
import type { Cluster } from '../../scheduler/cluster.ts';
import type { HostEntry } from '../../scheduler/state/host-entry.ts';
import { waitingTasksOf } from './recorder.ts';

/** It may be given tasks. */
export const isInService = ({ link, host }: HostEntry): boolean =>
  link === 'up' &&
  (host.closed ?? host.fault) === undefined &&
  (host.mode === 'NONE' || host.mode === 'SCHEDULED');

export function censusOf(cluster: Cluster): Census {
  const connected = cluster.ledger.hosts().filter(({ link }) => link === 'up');
  const hosts = connected.filter(isInService);
  let [capacity, used] = [NO_RESOURCES, NO_RESOURCES];
  for (const { host, usage } of hosts) {
    const { cpu, ram, disk, gpus, withheldGpu } = usage;
    const gpu = gpus.reduce((sum, part) => sum + part, withheldGpu);
    capacity = plus(capacity, host.resources);
    used = plus(used, { cpu, ram, disk, gpu });
  }
  const share = (name: ResourceName): number =>
    capacity[name] > 0 ? Math.round((1000 * used[name]) / capacity[name]) / 1000 : 0;
  return {
    hosts: hosts.length,
    tasks: connected.reduce((sum, { tasks }) => sum + tasks.size, 0),
    waiting: waitingTasksOf(cluster).length,
    capacity: viewOfAmounts(capacity),
    allocated: { cpu: share('cpu'), ram: share('ram'), disk: share('disk'), gpu: share('gpu') },
  };
}
