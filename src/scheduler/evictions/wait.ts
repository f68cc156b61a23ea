import { SECOND } from '../../model/clock.ts';
import type { Task } from '../../model/task.ts';
import { Agenda, type Wait } from '../agenda.ts';
import type { Cluster } from '../cluster.ts';
import { pendingReasonOf } from '../queue/nearest-fit.ts';
import { type Activity, NEVER } from '../work-loop.ts';

const LOOKS_PER_STEP = 100;
/** Items that wait for room or for a host are looked at again at most this often. */
const HOSTS_LOOK_MS = SECOND;

/** Either what to do now, in a transaction, or why not. */
export type Move = Wait | (() => void);

/** The same wait, looked at again by `atMs`. Spreading it would run the costly `detail` getter. */
export function noLaterThan(wait: Wait, atMs: number): Wait {
  const { kind, waitList, ask, untilMs = Infinity } = wait;
  return {
    kind,
    waitList,
    ask,
    untilMs: Math.min(untilMs, atMs),
    get detail() {
      return wait.detail;
    },
  };
}

export interface Mover {
  /** The items that a change to this task may unblock. */
  concerned(task: Task): readonly number[];
  /** Undefined if there is nothing to do or to wait for. An item that moves is looked at again. */
  next(key: number): Move | undefined;
}

/** Carries out a mover's moves, and looks again at whatever waits once its reason may have gone. */
export function moving(cluster: Cluster, mover: Mover): { agenda: Agenda; step: Activity } {
  const { tables, store, ledger, approvals } = cluster;
  const agenda = new Agenda();
  const onHosts = new Set<number>();
  let seen = { version: ledger.changes.version, atMs: 0 };

  const concern = (task: Task): void => {
    for (const key of mover.concerned(task)) agenda.mark(key);
  };
  tables.tasks.watch('applied', (before, after) => {
    const task = (after ?? before)!;
    concern(task);
    agenda.wakeFirst(task.config.job);
  });
  tables.jobs.watch('applied', (_, after) => after && agenda.wakeFirst(after.name));
  approvals.onAnswer((task, freed) => {
    concern(task);
    for (const url of freed) agenda.wakeFirst(url);
  });

  function look(key: number): void {
    const move = mover.next(key);
    const wait = typeof move === 'function' ? undefined : move;
    agenda.sleep(key, wait);
    if (wait?.kind === 'room' || wait?.kind === 'host') onHosts.add(key);
    else onHosts.delete(key);
    if (typeof move !== 'function') return move?.ask?.();
    move();
    agenda.mark(key);
  }

  const step: Activity = (nowMs) => {
    const hostsAtMs = (): number =>
      onHosts.size > 0 && ledger.changes.version !== seen.version
        ? seen.atMs + HOSTS_LOOK_MS
        : NEVER;
    if (hostsAtMs() <= nowMs) {
      seen = { version: ledger.changes.version, atMs: nowMs };
      for (const key of onHosts) agenda.mark(key);
    }
    if (agenda.nextMs <= nowMs)
      store.transact(() => agenda.take(nowMs, LOOKS_PER_STEP).forEach(look));
    return Math.min(agenda.nextMs, hostsAtMs());
  };
  return { agenda, step };
}

/** Why a task is not healthy yet. */
export function untilHealthy(cluster: Cluster, task: Task): Wait {
  const { status, host, config, condition } = task;
  if (status === 'PENDING') {
    return {
      kind: 'placement',
      // The reason takes a pass over all hosts, and most tasks are placed before anyone asks.
      get detail() {
        return `its new task has no host (${pendingReasonOf(cluster, task)})`;
      },
    };
  }
  if (status === 'THROTTLED' && task.lineage.falseStarts) {
    const cause =
      cluster.indexes.task(task.lineage.ancestor ?? '')?.event.message ?? 'Could not start';
    return {
      kind: 'start',
      detail: `its new task waits to try again. ${cause.replace(/\.$/, '')}`,
    };
  }
  if (status === 'THROTTLED') {
    return {
      kind: 'start',
      detail: 'its new task ended soon after it started, and waits to try again',
    };
  }
  if (status === 'RUNNING') {
    const why = condition?.message ? `: ${condition.message}` : '';
    return { kind: 'start', detail: `its new task on ${host} is not ready${why}` };
  }
  const check = status === 'STARTING' && config.spec.healthCheck ? ', and is not healthy yet' : '';
  return { kind: 'start', detail: `its new task on ${host} is ${status}${check}` };
}

/**
 * Waits for the task's host to connect: until then, the task's last known state cannot be trusted.
 */
export function untilConnected({ ledger }: Cluster, { host }: Task): Wait | undefined {
  if (host === undefined || ledger.host(host)?.link === 'up') return undefined;
  return { kind: 'host', detail: `its host, ${host}, is not connected` };
}
