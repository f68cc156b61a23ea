/**
 * A system job is a service that may have one task on a host (rules/limits.ts), and has as
 * many instances as there are hosts that suit it. So placement, preemption, updates and `why` need
 * to know nothing more of it.
 */
import { Refusal } from '../../model/errors.ts';
import { assign, difference, type Job, specOf, wantedConfig } from '../../model/intent.ts';
import {
  below,
  countOf,
  firstOf,
  type Ranges,
  rangesOf,
  subtract,
  union,
} from '../../model/ranges.ts';
import { isEnded } from '../../model/status.ts';
import type { Config, Task } from '../../model/task.ts';
import { activeUpdateOf } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { outdatedIn } from '../jobs/progress.ts';
import { nextVersion, setIntent } from '../jobs/revisions.ts';
import { mayStayOn } from '../rules/demand.ts';
import { couldEverHold } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { type Activity, NEVER } from '../work-loop.ts';
import { applyWith } from './apply.ts';
import type { Controller } from './controller.ts';
import { abortForStop, intentOver } from './instances.ts';
import { anyServes, service } from './service.ts';

/** Each pass covers every host. This delay lets hosts that join together share one pass. */
const PAUSE_MS = 100;

export const system: Controller = {
  intentFor(cluster, old, { config }, only) {
    const all = systemInstances(cluster, old, () => config);
    if (all.length === 0 && anyServes(cluster, old, union(old.intent))) {
      const fix = `check them, or stop it with "boreal stop ${old.name}"`;
      throw new Refusal(
        'conflict',
        `No host suits the new constraints of ${old.name}, so all its tasks would stop; ${fix}.`,
      );
    }
    return intentOver(old, all, config, only);
  },
  apply: service.apply,
  scale: (_, job) => refuse(job, 'scaled'),
  add: (_, job) => refuse(job, 'scaled'),
  stop: (cluster, job, instances) =>
    instances ? refuse(job, 'stopped in part') : suspend(cluster, job),
  reset: suspend,
  restart: (cluster, job, instances) =>
    job.suspended
      ? applyWith(cluster, system, specOf(job)).job
      : service.restart(cluster, job, instances),
  summarize: (job) => ({
    instances: countOf(job.intent),
    outdated: outdatedIn(job),
    idleState: job.suspended ? 'stopped' : 'running',
  }),
  activity: followHosts,
};

function refuse({ name }: Job, what: string): never {
  const fix = 'change its constraints, or drain the host';
  throw new Refusal('invalid', `${name} is a system job and cannot be ${what}; ${fix}.`);
}

/** Stops its tasks, and gives none to hosts that join. */
function suspend(cluster: Cluster, job: Job): Job {
  abortForStop(cluster, job);
  const old = cluster.indexes.job(job.name)!;
  if (old.suspended && old.intent.length === 0) return old;
  const next = old.deleting ? old : nextVersion(cluster, old);
  return setIntent(cluster, { ...next, suspended: true }, []);
}

/**
 * The instances that the job should have. `configOf` gives an instance's configuration, or with no
 * argument a new instance's.
 */
function systemInstances(
  { ledger, indexes }: Cluster,
  job: Job,
  configOf: (instance?: number) => Config,
): Ranges {
  const wanted = ledger.demandOf(configOf());
  const bare = new Set(ledger.hosts().filter((entry) => couldEverHold(entry, wanted)));
  const placed: number[] = [];
  const misplaced: number[] = [];
  for (const task of indexes.entryOf(job.config).current) {
    const entry = task?.host === undefined ? undefined : ledger.host(task.host);
    if (!task || !entry || !wantedConfig(job, task.instance)) continue;
    // Only constraints remove a task from its host here. A release that is too large for the host
    // must fail without stopping the task, and a drain stops system tasks itself, last.
    const demand = ledger.demandOf(configOf(task.instance));
    const stays = mayStayOn(demand, entry.host);
    (stays ? placed : misplaced).push(task.instance);
    if (stays) bare.delete(entry);
  }
  const taken = rangesOf([...placed, ...misplaced]);
  const waiting = firstOf(subtract(union(job.intent), taken), bare.size);
  const used = union(taken, waiting);
  const added = firstOf(
    subtract(below(countOf(used) + bare.size), used),
    bare.size - countOf(waiting),
  );
  return union(rangesOf(placed), waiting, added);
}

/**
 * Whether a PENDING task is a system job's, and every host that suits it already has one or is
 * lost.
 */
export function hasLostItsHost({ ledger }: Cluster, { config }: Task): boolean {
  const served = ledger.presenceOf(config.job)?.onHost;
  const isBare = (entry: HostEntry): boolean =>
    entry.link !== 'lost' && !served?.has(entry) && couldEverHold(entry, ledger.demandOf(config));
  return config.spec.kind === 'system' && !ledger.someHost(isBare);
}

/** Follows hosts as they join, change and go. A job that is being updated catches up afterwards. */
function followHosts(cluster: Cluster): Activity {
  const { tables, indexes, store } = cluster;
  const isSystem = (job: Job | undefined): job is Job => job?.config.spec.kind === 'system';
  const all = new Set(
    tables.jobs
      .all()
      .filter(isSystem)
      .map((job) => job.name),
  );
  const stale = new Set(all);
  let nextMs = 0;
  tables.jobs.watch('applied', (before, after) => {
    if (isSystem(after)) all.add(after.name);
    else if (isSystem(before)) all.delete(before.name);
    // A canary of a job that serves nowhere starts no update, after which it would catch up.
    if (isSystem(after) && after.version !== before?.version) stale.add(after.name);
  });
  tables.hosts.watch('applied', () => all.forEach((name) => stale.add(name)));
  tables.tasks.watch('applied', (_, after) => {
    if (after?.config.spec.kind === 'system' && changesCount(cluster, after))
      stale.add(after.config.job);
  });
  tables.updates.watch('applied', (before, after) => {
    if (after && all.has(after.job) && after.status !== before?.status) stale.add(after.job);
  });

  return (nowMs) => {
    const [name] = stale;
    if (name === undefined) return NEVER;
    if (nowMs < nextMs) return nextMs;
    stale.delete(name);
    const entry = indexes.jobs.get(name);
    const job = entry?.job;
    if (entry && isSystem(job) && !job.suspended && !activeUpdateOf(entry)) {
      store.transact(() => follow(cluster, job));
    }
    if (stale.size === 0) nextMs = nowMs + PAUSE_MS;
    return nowMs;
  };
}

/** A draining host keeps its instance while the task lasts. An older configuration may suit other hosts. */
function changesCount({ ledger, indexes }: Cluster, { status, host, config }: Task): boolean {
  const isOlder = config !== indexes.job(config.job)?.config;
  if (status === 'ASSIGNED') return isOlder;
  return isEnded(status) && (isOlder || ledger.host(host!)?.host.mode === 'DRAINING');
}

function follow(cluster: Cluster, job: Job): void {
  const has = systemInstances(cluster, job, (i = -1) => wantedConfig(job, i) ?? job.config);
  const had = union(job.intent);
  const intent = assign(
    assign(job.intent, subtract(had, has), undefined),
    subtract(has, had),
    job.config,
  );
  if (difference(job.intent, intent).length > 0) setIntent(cluster, job, intent);
}
