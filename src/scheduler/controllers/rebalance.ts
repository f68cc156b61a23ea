/** Makes room for a system job on hosts that were packed full before it came, by moving services. */
import { SECOND } from '../../model/clock.ts';
import { combine, NO_ROOM } from '../../model/room.ts';
import { isStopping } from '../../model/status.ts';
import { type Config, isHealthy, type Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { canMove, moveAside } from '../evictions/aside.ts';
import { roomElsewhere } from '../planning/elsewhere.ts';
import { chooseVictims, FEWEST, type Victim } from '../planning/victims.ts';
import { aheadOf, systemJobsDue } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { type Activity, NEVER, NOW } from '../work-loop.ts';

/**
 * Free room on any host can allow a move, so each pass covers all hosts. It runs at most this
 * often.
 */
const LOOK_MS = 5 * SECOND;
const HOSTS_PER_STEP = 25;

export function rebalancing(cluster: Cluster): Activity {
  const { ledger, indexes, tables, failures } = cluster;
  let look: Generator<void, void> | undefined;
  let lookedAtMs = -Infinity;
  let seenVersion = -1;
  // A task that has become healthy, or whose update has ended, can now be moved.
  tables.tasks.watch('applied', (_, after) => after && isHealthy(after) && (seenVersion = -1));
  tables.updates.watch('applied', () => (seenVersion = -1));

  function* lookOver(): Generator<void, void> {
    let count = 0;
    for (const _ of startMoves(cluster, ledger.hosts())) if (++count % HOSTS_PER_STEP === 0) yield;
  }

  return (nowMs) => {
    if (!look) {
      if (!ledger.systemConfigs.some((config) => indexes.pending.has(config))) {
        seenVersion = -1;
        return NEVER;
      }
      const hasChanged = seenVersion !== ledger.changes.version;
      // Time alone lets a service move that had just failed at the last look.
      if (!hasChanged && lookedAtMs >= failures.forgottenAtMs) return NEVER;
      const nextLookMs = hasChanged ? lookedAtMs + LOOK_MS : failures.forgottenAtMs;
      if (nowMs < nextLookMs) return nextLookMs;
      seenVersion = ledger.changes.version;
      lookedAtMs = nowMs;
      look = lookOver();
    }
    if (look.next().done) look = undefined;
    return NOW;
  };
}

/**
 * For each of these hosts on which a system job waits, yields the tasks that have begun to move.
 * A rehearsal calls this too.
 */
export function* startMoves(
  cluster: Cluster,
  hosts: readonly HostEntry[],
): Generator<Task[], void> {
  const { ledger, indexes } = cluster;
  const hasRoomElsewhere = roomElsewhere(ledger);
  for (const entry of hosts) {
    if (entry.link !== 'up') continue;
    const due = systemJobsDue(ledger, entry).filter((config) => indexes.pending.has(config));
    if (due.length > 0) yield makeRoom(cluster, entry, due, hasRoomElsewhere);
  }
}

function makeRoom(
  cluster: Cluster,
  entry: HostEntry,
  due: readonly Config[],
  hasRoomElsewhere: (task: Task) => boolean,
): Task[] {
  const { ledger, tables } = cluster;
  const usage = entry.usage.copy();
  for (const hold of entry.holds) {
    // A release that is larger than the one before needs only the difference.
    if (hold.kind === 'instance' && due.some(({ job }) => job === hold.config.job))
      usage.add(hold.need, hold.gpus, -1);
  }
  const candidates: Victim[] = [];
  for (const task of ledger.tasksOn(entry)) {
    const demand = ledger.demandOf(task.config);
    if (task.outgoing || isStopping(task.status)) usage.add(demand.need, task.gpus, -1);
    else if (hasRoomElsewhere(task) && mayMove(cluster, task, entry, due))
      candidates.push({ task, demand, overBudget: false, stranded: false });
  }
  const need = due.reduce((sum, config) => combine(sum, ledger.demandOf(config).need, 1), NO_ROOM);
  const victims = chooseVictims(entry.host, usage, need, candidates, undefined, FEWEST) ?? [];
  const moved = victims.map(({ task }) => task);
  if (moved.length === 0 || !moveAside(cluster, moved, { cause: 'rebalance', by: due[0]!.job }))
    return [];
  return moved.map(({ key }) => tables.tasks.get(key)!);
}

/** A task that outranks the system jobs stays. */
function mayMove(cluster: Cluster, task: Task, entry: HostEntry, due: readonly Config[]): boolean {
  const ahead = aheadOf(cluster.ledger, entry, task.config);
  return canMove(cluster, task) && due.every((system) => ahead.includes(system));
}
