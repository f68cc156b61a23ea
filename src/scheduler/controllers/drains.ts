/** Moves tasks off DRAINING hosts. It keeps no state: what to do next follows from the tasks. */
import { isPerHost } from '../../model/job.ts';
import { isOnHost, isStopping } from '../../model/status.ts';
import type { Task } from '../../model/task.ts';
import { counted } from '../../model/words.ts';
import type { Wait } from '../agenda.ts';
import type { Cluster } from '../cluster.ts';
import { untilBudget } from '../evictions/budget.ts';
import { DRAIN, endMove, evict, untilReplaced } from '../evictions/moves.ts';
import { type Move, moving, noLaterThan, untilConnected } from '../evictions/wait.ts';
import { drained } from '../hosts/modes.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Activity } from '../work-loop.ts';

const NOBODY: readonly number[] = [];

export function drains(cluster: Cluster): Activity {
  const { tables, indexes, ledger, store } = cluster;
  const draining = new Set<string>();
  /** Draining hosts that may have become empty. */
  const maybeEmpty = new Set<string>();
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
    if (host.mode === 'DRAINING') for (const set of [draining, maybeEmpty]) set.add(host.name);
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
    if (!after || !isOnHost(after.status)) maybeEmpty.add(before.host);
  });
  // When an update is done with an instance, its outgoing task, if any, is the drain's to deal
  // with.
  tables.steps.watch('applied', (before, after) => {
    const old = before && !after && indexes.jobs.get(before.job)?.outgoing?.get(before.instance);
    if (old) agenda.mark(old.key);
  });

  // The moves that make a gap are called off when its hold goes.
  tables.holds.watch('applied', (before) => {
    if (before?.kind !== 'preemption') return;
    for (const key of before.awaited) if (tables.tasks.get(key)?.outgoing) agenda.mark(key);
  });

  return (nowMs) => {
    for (const name of maybeEmpty) {
      maybeEmpty.delete(name);
      const entry = ledger.host(name);
      if (entry?.host.mode !== 'DRAINING') continue;
      if (entry.tasks.size === 0) store.transact(() => tables.hosts.put(drained(entry.host)));
      else agenda.wakeFirst(systemWaitListOf(entry));
    }
    return step(nowMs);
  };
}

/**
 * The wait list of a host's system tasks. The spaces keep it apart from job keys and coordinator
 * URLs.
 */
const systemWaitListOf = ({ host }: HostEntry): string => `the rest of ${host.name}`;

/** For a task on a host. Undefined if no drain is concerned with it. */
export function nextInDrain(cluster: Cluster, task: Task): Move | undefined {
  const entry = cluster.ledger.host(task.host!)!;
  const { mode, drain } = entry.host;
  if (isStopping(task.status)) {
    if (mode !== 'DRAINING') return undefined;
    return untilConnected(cluster, task) ?? { kind: 'stop', detail: 'it is stopping' };
  }
  if (mode !== 'DRAINING') return task.outgoing ? endMove(cluster, task) : undefined;

  const forcedAtMs = drain?.deadlineMs;
  if (forcedAtMs !== undefined && forcedAtMs <= cluster.clock.now()) {
    return () => evict(cluster, task, DRAIN, ' Its deadline has passed.');
  }
  const move =
    (isPerHost(task.config.spec)
      ? untilAlone(cluster, entry)
      : untilReplaced(cluster, task, DRAIN)) ??
    untilBudget(cluster, task, drain) ??
    (() => evict(cluster, task, DRAIN));
  if (typeof move === 'function' || forcedAtMs === undefined) return move;
  return noLaterThan(move, forcedAtMs);
}

/** System tasks go last, since the others may rely on them to the end. */
function untilAlone({ ledger }: Cluster, entry: HostEntry): Wait | undefined {
  const others = ledger.tasksOn(entry).filter((task) => !isPerHost(task.config.spec)).length;
  if (others === 0) return undefined;
  const detail = `a system job goes last, after ${counted(others, 'other task')}`;
  return { kind: 'others', detail, waitList: systemWaitListOf(entry) };
}
