/**
 * Moves services off a host that other work needs, for a system job or a gap. Each has its successor
 * placed first, and serves until that one is healthy (moves.ts).
 */
import { wantedConfig } from '../../model/intent.ts';
import { allowsTwoCopies } from '../../model/job.ts';
import { type Config, type Eviction, isHealthy, type Task } from '../../model/task.ts';
import { activeUpdateOf } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { apply } from '../planning/apply.ts';
import { planFit, secured } from '../planning/fit.ts';
import { fitsOn } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { startMove } from './moves.ts';

/** A successor takes the best of this many hosts, so that many moves stay cheap in a large cluster. */
const HOSTS_RANKED = 200;

const NO_HOSTS: ReadonlySet<HostEntry> = new Set();

/** Only a stable service's task loses nothing by moving. */
export function canMove({ indexes, failures, clock }: Cluster, task: Task): boolean {
  const { config, instance } = task;
  if (!allowsTwoCopies(config.spec) || !isHealthy(task)) return false;
  const ofJob = indexes.entryOf(config);
  return (
    wantedConfig(ofJob.job!, instance) === config &&
    !ofJob.outgoing?.has(instance) &&
    !activeUpdateOf(ofJob) &&
    failures.hostsOf(config, clock.now()).length === 0
  );
}

/**
 * Starts to move all of the tasks, or none: moving only some would disturb a service and still not
 * make room. Returns their successors' hosts, which are among `avoided` only if no other has room.
 */
export function moveAside(
  cluster: Cluster,
  tasks: readonly Task[],
  eviction: Eviction,
  avoided = NO_HOSTS,
): HostEntry[] | undefined {
  const { ledger, store } = cluster;
  const targets: HostEntry[] = [];
  const undo: (() => void)[] = [];
  for (const task of tasks) {
    const target = hostFor(cluster, task, avoided);
    if (!target) break;
    targets.push(target);
    undo.push(ledger.suppose(target, task.config));
  }
  for (const each of undo) each();
  if (targets.length < tasks.length) return undefined;
  store.transact(() => {
    for (const [i, task] of tasks.entries()) {
      const next = startMove(cluster, task, eviction);
      apply(cluster, { assignments: [{ task: next, entry: targets[i]! }] });
    }
  });
  return targets;
}

function hostFor(
  cluster: Cluster,
  task: Task,
  avoided: ReadonlySet<HostEntry>,
): HostEntry | undefined {
  const from = cluster.ledger.host(task.host!)!;
  for (const isAvoided of avoided.size > 0 ? [false, true] : [false]) {
    const seats = seatsFor(cluster, task.config, from, (each) => avoided.has(each) === isAvoided);
    const [found] = planFit(cluster, [task], secured(cluster, task.config, seats)).assignments;
    if (found) return found.entry;
  }
  return undefined;
}

/** Hosts other than `from` that have room. Moves from different hosts look at different ones first. */
function seatsFor(
  { ledger }: Cluster,
  config: Config,
  from: HostEntry,
  isWanted: (entry: HostEntry) => boolean,
): number[] {
  const demand = ledger.demandOf(config);
  const eligible = ledger.eligible(demand);
  const seats: number[] = [];
  for (let i = 0; i < eligible.length && seats.length < HOSTS_RANKED; i++) {
    const seat = eligible[(from.seat + i) % eligible.length]!;
    if (seat === from.seat || !ledger.columns.covers(seat, demand.need)) continue;
    const entry = ledger.atSeat(seat);
    if (isWanted(entry) && fitsOn(ledger, entry, config)) seats.push(seat);
  }
  return seats;
}
