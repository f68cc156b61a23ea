/** Moving a task to another host without losing service, for a drain or to make room. */
import { awaits } from '../../model/hold.ts';
import { wantedConfig } from '../../model/intent.ts';
import { allowsTwoCopies, staysOnHost } from '../../model/job.ts';
import { type Eviction, isHealthy, type Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { apply } from '../planning/apply.ts';
import { couldEverHold } from '../state/fit.ts';
import { untilBudget } from './budget.ts';
import { untilRoom } from './room.ts';
import { startBeside, takeBack } from './surge.ts';
import { type Move, untilConnected, untilHealthy } from './wait.ts';

export const DRAIN: Eviction = { cause: 'drain' };

/** Stops the task now. */
export function evict(cluster: Cluster, task: Task, eviction: Eviction, note = ''): void {
  const why =
    eviction.cause === 'drain'
      ? 'Draining machine for maintenance.'
      : `Moved to make room for ${eviction.by}.`;
  apply(cluster, { evictions: [{ task, ...eviction, message: why + note }] });
}

/** Starts the task's successor beside it, and returns that. The task serves until it is evicted. */
export function startMove(cluster: Cluster, task: Task, eviction: Eviction): Task {
  const why = eviction.cause === 'drain' ? 'which is draining' : `where ${eviction.by} needs room`;
  const message = `Started to take over from ${task.host}, ${why}.`;
  const moved = eviction.cause === 'rebalance' ? { movedAtMs: cluster.clock.now() } : {};
  const old = { ...task, eviction, lineage: { ...task.lineage, ...moved } };
  return startBeside(cluster, old, task.config, message, moved);
}

/**
 * What an eviction of the task must wait for. A task that is not serving can be evicted at once.
 */
export function untilReplaced(cluster: Cluster, task: Task, eviction: Eviction): Move | undefined {
  const { config, instance } = task;
  const { job, current, outgoing } = cluster.indexes.entryOf(config);
  if (!isHealthy(task) || staysOnHost(config.spec)) return undefined;
  if (task.outgoing) {
    const next = current[instance];
    if (!next) return undefined;
    return isHealthy(next) ? untilConnected(cluster, next) : untilHealthy(cluster, next);
  }
  if (wantedConfig(job!, instance) !== config)
    return { kind: 'stop', detail: 'it is about to stop', waitList: config.job };
  if (!allowsTwoCopies(config.spec) || !limitsAllowAnother(cluster, task)) {
    return untilRoom(cluster, task, config);
  }
  const old = outgoing?.get(instance);
  if (old) return { kind: 'stop', detail: `an earlier task of it is still on ${old.host}` };
  return () => void startMove(cluster, task, eviction);
}

/**
 * Both copies count against the job's limits. With one per rack and every rack used, a second
 * cannot be placed.
 */
function limitsAllowAnother({ ledger }: Cluster, { config }: Task): boolean {
  const demand = ledger.demandOf(config);
  const siblings = ledger.siblingsOf(config.job);
  const allows = (seat: number): boolean => couldEverHold(ledger.atSeat(seat), demand, siblings);
  return !demand.isLiftedByJob || ledger.eligible(demand).some(allows);
}

/**
 * For an outgoing task on a host that is not draining: gets its instance back to one task. A move
 * that makes room waits for its first successor, while the room is wanted. Otherwise the copy that
 * is serving stays.
 */
export function endMove(cluster: Cluster, task: Task): Move | undefined {
  const { job, current, steps } = cluster.indexes.entryOf(task.config);
  const step = steps?.get(task.instance);
  if (step && step.phase !== 'waiting' && step.phase !== 'passed') return undefined;
  const { eviction = DRAIN } = task;
  const next = current[task.instance];
  const isMakingRoom = eviction.cause === 'rebalance';
  const { holds } = cluster.ledger.host(task.host!)!;
  const isNeedless = eviction.gap && !holds.some((hold) => awaits(hold, task));
  const isFirst = next?.lineage.ancestor === task.id && next.status !== 'PARTITIONED';
  if (isMakingRoom && isFirst && !isNeedless) {
    const wait = untilReplaced(cluster, task, eviction);
    if (wait) return wait;
  }
  const mayStay = wantedConfig(job!, task.instance) === task.config && isHealthy(task);
  const what = isMakingRoom ? 'move' : 'drain';
  const stay = (): void => takeBack(cluster, task, `Not needed: the ${what} was called off.`);
  if (mayStay && !(next && isHealthy(next))) return stay;
  const wait = untilBudget(cluster, task);
  if (wait && mayStay && isNeedless) return stay;
  return wait ?? (() => evict(cluster, task, eviction));
}
