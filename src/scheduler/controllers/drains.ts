/** Moves tasks off DRAINING hosts. It keeps no state: what to do next follows from the tasks. */
import { wantedConfig } from '../../model/intent.ts';
import { allowsTwoCopies, staysOnHost } from '../../model/job.ts';
import { isOnHost, isStopping } from '../../model/status.ts';
import { isHealthy, type Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { untilBudget } from '../evictions/budget.ts';
import { untilRoom } from '../evictions/room.ts';
import { startBeside, takeBack } from '../evictions/surge.ts';
import {
  type Move,
  moving,
  noLaterThan,
  untilConnected,
  untilHealthy,
  type Wait,
} from '../evictions/wait.ts';
import { counted } from '../explain/words.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { constraintVetoes } from '../rules/rules.ts';
import { changeStatus } from '../tasks/lifecycle.ts';
import type { Activity } from '../work-loop.ts';
import { drained } from '../hosts/modes.ts';

const MESSAGE = 'Draining machine for maintenance.';
const NOBODY: readonly number[] = [];

export function drains(cluster: Cluster): Activity {
  const { tables, indexes, ledger, store } = cluster;
  const draining = new Set<string>();
  /** Draining hosts that may have become empty. */
  const thinned = new Set<string>();
  const { agenda, step } = moving(cluster, {
    concerned({ key, config, instance, host, outgoing }) {
      const entry = indexes.jobs.get(config.job);
      const twin = outgoing ? entry?.current[instance] : entry?.outgoing?.get(instance);
      if (twin) return [key, twin.key];
      return outgoing || (host !== undefined && draining.has(host)) ? [key] : NOBODY;
    },
    next(key) {
      const task = tables.tasks.get(key);
      return task && isOnHost(task.status) ? nextInDrain(cluster, task) : undefined;
    },
  });

  function review({ host, tasks }: HostEntry): void {
    const was = draining.delete(host.name);
    if (host.mode === 'DRAINING') for (const set of [draining, thinned]) set.add(host.name);
    if (was || host.mode === 'DRAINING') for (const key of tasks) agenda.mark(key);
  }
  for (const entry of ledger.hosts()) review(entry);
  for (const { outgoing } of indexes.jobs.values())
    outgoing?.forEach(({ key }) => agenda.mark(key));
  tables.hosts.watch('applied', (before, after) => {
    const { name } = (after ?? before)!;
    const entry = ledger.host(name);
    if (entry) review(entry);
    else draining.delete(name);
  });
  tables.tasks.watch('applied', (before, after) => {
    if (draining.size === 0 || !before?.host || !draining.has(before.host)) return;
    if (!after || !isOnHost(after.status)) thinned.add(before.host);
  });
  // An update that lets go of an instance leaves any second copy of it to the drain.
  tables.steps.watch('applied', (before, after) => {
    const old = before && !after && indexes.jobs.get(before.job)?.outgoing?.get(before.instance);
    if (old) agenda.mark(old.key);
  });

  return (nowMs) => {
    for (const name of thinned) {
      thinned.delete(name);
      const entry = ledger.host(name);
      if (entry?.host.mode !== 'DRAINING') continue;
      if (entry.tasks.size === 0) store.transact(() => tables.hosts.put(drained(entry.host)));
      else agenda.call(lastInLine(entry));
    }
    return step(nowMs);
  };
}

/** A job's line is named by its key and a coordinator's by its URL, so none can be this. */
const lastInLine = ({ host }: HostEntry): string => `the rest of ${host.name}`;

/** For a task on a host. Undefined if no drain is concerned with it. */
export function nextInDrain(cluster: Cluster, task: Task): Move | undefined {
  const entry = cluster.ledger.host(task.host!)!;
  const { mode, drain } = entry.host;
  if (isStopping(task.status)) {
    if (mode !== 'DRAINING') return undefined;
    return untilConnected(cluster, task) ?? { kind: 'stop', detail: 'it is stopping' };
  }
  if (mode !== 'DRAINING') return task.outgoing ? afterDrain(cluster, task) : undefined;

  const forcedAtMs = drain?.deadlineMs;
  if (forcedAtMs !== undefined && forcedAtMs <= cluster.clock.now()) {
    return () => evict(cluster, task, `${MESSAGE} Its deadline has passed.`);
  }
  const move =
    untilSafe(cluster, task, entry) ??
    untilBudget(cluster, task, drain) ??
    (() => evict(cluster, task, MESSAGE));
  if (typeof move === 'function' || forcedAtMs === undefined) return move;
  return noLaterThan(move, forcedAtMs);
}

function evict(cluster: Cluster, task: Task, message: string): void {
  changeStatus(cluster, task, 'DRAINING', { message });
}

/** What must come before the task is stopped. One that serves nobody costs nothing to move. */
function untilSafe(cluster: Cluster, task: Task, entry: HostEntry): Move | undefined {
  const { config, instance } = task;
  const { job, current, outgoing } = cluster.indexes.entryOf(config);
  if (config.spec.kind === 'system') return untilAlone(cluster, entry);
  if (!isHealthy(task) || staysOnHost(config.spec)) return undefined;
  if (task.outgoing) {
    const next = current[instance];
    if (!next) return undefined;
    return isHealthy(next) ? untilConnected(cluster, next) : untilHealthy(cluster, next);
  }
  if (wantedConfig(job!, instance) !== config)
    return { kind: 'stop', detail: 'it is about to stop', line: config.job };
  if (!allowsTwoCopies(config.spec) || !limitsAllowAnother(cluster, task)) {
    return untilRoom(cluster, task, config);
  }
  const old = outgoing?.get(instance);
  if (old) return { kind: 'stop', detail: `an earlier task of it is still on ${old.host}` };
  return () =>
    startBeside(
      cluster,
      task,
      config,
      `Started to take over from ${task.host}, which is draining.`,
    );
}

/** System tasks go last, since the others may rely on them to the end. */
function untilAlone({ ledger }: Cluster, entry: HostEntry): Wait | undefined {
  const others = ledger.tasksOn(entry).filter((task) => task.config.spec.kind !== 'system').length;
  if (others === 0) return undefined;
  const detail = `a system job goes last, after ${counted(others, 'other task')}`;
  return { kind: 'others', detail, line: lastInLine(entry) };
}

/** Both copies count against the job's limits, so one per rack, in every rack, leaves no place. */
function limitsAllowAnother({ ledger }: Cluster, { config }: Task): boolean {
  const demand = ledger.demandOf(config);
  const siblings = ledger.siblingsOf(config.job);
  const allows = (seat: number): boolean =>
    constraintVetoes(ledger.atSeat(seat).host, demand, siblings).length === 0;
  return !demand.hasLimit || ledger.eligible(demand).some(allows);
}

/** The drain was called off with two copies under way. The one that is serving stays. */
function afterDrain(cluster: Cluster, task: Task): Move | undefined {
  const { job, current, steps } = cluster.indexes.entryOf(task.config);
  const step = steps?.get(task.instance);
  if (step && step.phase !== 'waiting' && step.phase !== 'passed') return undefined;
  const next = current[task.instance];
  const isWanted = wantedConfig(job!, task.instance) === task.config;
  if (isWanted && isHealthy(task) && !(next && isHealthy(next))) {
    return () => takeBack(cluster, task, 'Not needed: the drain was called off.');
  }
  return untilBudget(cluster, task) ?? (() => evict(cluster, task, MESSAGE));
}
