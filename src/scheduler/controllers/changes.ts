/**
 * What people ask of a job. Each writes a row or two, however large the job; convergence or an
 * update then brings its tasks in line. Call these in a transaction.
 */
import { sameJson } from '../../model/equal.ts';
import { type Mistake, Refusal } from '../../model/errors.ts';
import {
  assign,
  difference,
  extentOf,
  type Intent,
  type Job,
  overlay,
  specOf,
  wantedConfig,
} from '../../model/intent.ts';
import { isLongRunning, type JobSpec, jobKeyOf, partsOf, type TaskSpec } from '../../model/job.ts';
import { MAX_INSTANCES } from '../../model/job-fields.ts';
import type { Sla } from '../../model/policy.ts';
import {
  below,
  formatRanges,
  intersect,
  type Range,
  type Ranges,
  rangeHolding,
  subtract,
  union,
} from '../../model/ranges.ts';
import { suggest } from '../../model/schema.ts';
import { isOnHost } from '../../model/status.ts';
import type { Config, Task } from '../../model/task.ts';
import type { Update } from '../../model/update.ts';
import { activeUpdateOf } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { amendmentTest, instancesToRetry, intentOfRun } from '../jobs/amendments.ts';
import { withinBounds, withinComplexity } from '../jobs/bounds.ts';
import { instancesIn } from '../jobs/progress.ts';
import { withinQuota } from '../jobs/quota.ts';
import {
  definitionAt,
  findDefinition,
  isSameDefinition,
  nextVersion,
  setIntent,
  type Written,
} from '../jobs/revisions.ts';
import { isAllowed } from '../state/approvals.ts';
import { cancelWaitingRun, withSchedule } from './cron-runs.ts';
import { systemInstances } from './system.ts';
import { failedUpdateOf, supersede, unprovenIn } from './takeover.ts';
import { abortUpdate, refuseWhileUpdating, startUpdate } from './update-control.ts';

export interface Applied {
  readonly job: Job;
  readonly result: 'created' | 'changed' | 'unchanged';
  /** The update that carries the change out, if it needs one. */
  readonly update?: Update;
  /** The one that was under way, and that this change ended. */
  readonly superseded?: Update;
}

export interface ApplyOptions {
  /** A canary: other instances keep what they have. */
  readonly only?: Ranges;
  /** For the job's history. */
  readonly cause?: string;
  /** Makes it an update even if there is nothing to disrupt, as when instances are only added. */
  readonly paced?: boolean;
  /** Refuses while an update is under way, rather than take over from it. */
  readonly exclusive?: boolean;
}

/** What is wrong with a well-formed job on this cluster. */
export function mistakesIn(cluster: Cluster, spec: JobSpec): Mistake[] {
  const { settings, driver } = cluster;
  const { tier, sla } = spec;
  const mistakes = driver.objections?.(partsOf(spec).task) ?? [];
  if (!Object.hasOwn(settings.tiers, tier)) {
    const fix = suggest(tier, Object.keys(settings.tiers));
    mistakes.push({ path: ['tier'], message: `Invalid tier '${tier}'; ${fix}` });
  }
  return [...mistakes, ...slaMistakes(cluster, sla)];
}

export function slaMistakes({ settings }: Cluster, sla: Sla | undefined): Mistake[] {
  if (!sla?.coordinator || isAllowed(sla.coordinator, settings.coordinatorUrls)) return [];
  const message = "is not allowed; ask the operator to add it to the server's coordinators.allow";
  return [{ path: ['sla', 'coordinator'], message }];
}

/** Makes every instance run `spec`, stopped ones included. A service's tasks are replaced by an update. */
export function applyJob(cluster: Cluster, spec: JobSpec, options: ApplyOptions = {}): Applied {
  return withinBounds(cluster, jobKeyOf(spec), () => apply(cluster, spec, options));
}

function apply(cluster: Cluster, spec: JobSpec, options: ApplyOptions): Applied {
  const { only, exclusive } = options;
  const written = writtenFrom(cluster, spec);
  const existing = cluster.indexes.job(written.config.job);
  const old = existing ?? blankJob(cluster, written);
  checkKind(old, written.config.spec, only);

  const active = existing && activeUpdateOf(cluster.indexes.entryOf(old.config));
  if (active && isRepeatOf(cluster, active, written, only)) {
    return { job: old, result: 'unchanged', update: active };
  }
  if (exclusive) refuseWhileUpdating(cluster, old);

  const isInForce =
    existing &&
    active?.kind !== 'update' &&
    isSameDefinition(old, written) &&
    !old.suspended &&
    !old.deleting &&
    difference(old.intent, intentFor(cluster, old, written, only)).length === 0;
  if (isInForce) {
    const { policy } = written;
    if (old.policy.aurora === policy.aurora) return { job: old, result: 'unchanged' };
    const reworded = { ...old, policy };
    cluster.tables.jobs.put(reworded);
    return { job: reworded, result: 'unchanged' };
  }
  return withinQuota(cluster, written.config, () => revise(cluster, old, written, options));
}

/** Makes the job's next version. An update that is under way ends, and the new one finishes its work. */
function revise(cluster: Cluster, before: Job, written: Written, options: ApplyOptions): Applied {
  const { only, paced } = options;
  const result = before.version > 0 ? 'changed' : 'created';
  const active = activeUpdateOf(cluster.indexes.entryOf(before.config));
  const unproven = active ? unprovenIn(active, before) : [];
  const superseded = active && supersede(cluster, before, active);
  const old = cluster.indexes.job(before.name) ?? before;
  // Aurora's clients expect a rollback to return to what they found.
  const predecessor = paced ? undefined : failedUpdateOf(cluster, old);

  const intent = intentFor(cluster, old, written, only);
  const changed = union(
    difference(old.intent, intent),
    intersect(intersect(unproven, union(intent)), only ?? unproven),
  );
  // An update must be able to go back, and a batch task cannot be watched for staying up.
  const isPaced =
    [written.config.spec, old.config.spec].every(isLongRunning) &&
    (paced || active?.kind === 'update' ? changed.length > 0 : disruptsAny(cluster, old, intent));

  const takeover = active ? `, taking over from ${active.kind} ${active.key}` : '';
  const revised = nextVersion(cluster, old, written, (options.cause ?? result) + takeover);
  const next = { ...withSchedule(cluster, old, revised), suspended: undefined };
  const job = isPaced
    ? setIntent(cluster, next, old.intent)
    : setIntent(cluster, next, intent, instancesToRetry(cluster, old, intent));
  const update = isPaced
    ? startUpdate(cluster, job, 'update', intent, changed, predecessor)
    : undefined;
  return { job, result, update, superseded };
}

/** The intent that applying `spec` would lead to, even during an update. Call it in a rehearsal. */
export function intentAfter(cluster: Cluster, spec: JobSpec, only?: Ranges): Intent {
  const written = writtenFrom(cluster, spec);
  const old = cluster.indexes.job(written.config.job) ?? blankJob(cluster, written);
  return intentFor(cluster, old, written, only);
}

/** Applies the definition that the job had at an earlier version. */
export function revertJob(
  cluster: Cluster,
  job: Job,
  version: number,
  exclusive?: boolean,
): Applied {
  const spec = specOf(findDefinition(cluster, job, version));
  return applyJob(cluster, spec, { cause: `reverted to version ${version}`, exclusive });
}

/** Instances that were stopped stay so, unless all were. A cron job's next run has the new size. */
export function scaleJob(cluster: Cluster, job: Job, instances: number): Job {
  const { kind } = job.config.spec;
  const least = job.policy.sla?.count ?? 0;
  if (kind === 'system') refuseForSystemJob(job, 'scaled');
  if (instances <= least) {
    const why = `The SLA of ${job.name} keeps ${least} up, so it needs more than that to move any`;
    throw new Refusal('invalid', `${why}; lower sla.count first.`);
  }
  if (job.intent.length === 0 || kind === 'cron') {
    return applyJob(cluster, { ...specOf(job), instances }, { cause: 'scaled', exclusive: true })
      .job;
  }
  refuseWhileUpdating(cluster, job);
  if (instances === job.instances && extentOf(job) === instances) return job;
  // After a canary that lowered the count, some beyond it may still run.
  const added = subtract(below(instances), union(below(job.instances), job.intent));
  const grown = assign(job.intent, added, job.config);
  const intent = overlay([], grown, below(instances));
  return withinLimits(cluster, job.config, () =>
    setIntent(cluster, nextVersion(cluster, job, { ...job, instances }, 'scaled'), intent),
  );
}

/** Gives these instances, which have no task, one of a configuration that the job already has. */
export function addInstances(cluster: Cluster, job: Job, config: Config, added: Range): Job {
  const { kind } = job.config.spec;
  if (kind === 'system') refuseForSystemJob(job, 'scaled');
  if (kind === 'cron') {
    throw new Refusal('invalid', `${job.name} is a cron job; schedule it with more instances.`);
  }
  if (added.last >= MAX_INSTANCES) {
    throw new Refusal('invalid', `A job has at most ${MAX_INSTANCES} instances; add fewer.`);
  }
  refuseWhileUpdating(cluster, job);
  const instances = Math.max(job.instances, added.last + 1);
  return withinLimits(cluster, config, () => {
    const next = nextVersion(cluster, job, { ...job, instances }, 'scaled');
    return setIntent(cluster, next, assign(job.intent, [added], config), [added]);
  });
}

/**
 * Stopping all of a job aborts its update. A cron job's schedule goes on. A batch instance that has
 * ended keeps its result.
 */
export function stopJob(cluster: Cluster, job: Job, instances?: Ranges): Job {
  const entry = cluster.indexes.entryOf(job.config);
  const isBatch = job.config.spec.kind === 'batch';
  const stop = (): Job =>
    stopExcept(
      cluster,
      job,
      isBatch ? instancesIn(job, entry, ['finished', 'failed']) : [],
      instances,
    );
  return instances ? withinComplexity(cluster, job.name, stop) : stop();
}

/** Stops all of the job, and forgets which of its instances had ended. */
export function resetJob(cluster: Cluster, job: Job): Job {
  return stopExcept(cluster, job, []);
}

function stopExcept(cluster: Cluster, job: Job, spared: Ranges, instances?: Ranges): Job {
  const isSystem = job.config.spec.kind === 'system';
  if (instances && isSystem) refuseForSystemJob(job, 'stopped in part');
  if (instances) refuseWhileUpdating(cluster, job);
  else {
    const update = activeUpdateOf(cluster.indexes.entryOf(job.config));
    if (update) abortUpdate(cluster, update, 'The job was stopped.');
    cancelWaitingRun(cluster, job);
  }
  const old = cluster.indexes.job(job.name)!;
  const intent = assign(old.intent, subtract(chosen(old, instances), spared), undefined);
  if (difference(old.intent, intent).length === 0 && (!isSystem || old.suspended)) return old;
  const next = old.deleting ? old : nextVersion(cluster, old);
  return setIntent(cluster, isSystem ? { ...next, suspended: true } : next, intent);
}

/** Gives each instance a new task, whether it is running, stopped or finished. */
export function restartJob(cluster: Cluster, job: Job, instances?: Ranges): Job {
  const { spec } = job.config;
  if (spec.kind === 'cron') {
    const fix = `"boreal cron start ${job.name}" runs it now`;
    throw new Refusal('invalid', `${job.name} is a cron job, which is not restarted; ${fix}.`);
  }
  if (job.suspended) return applyJob(cluster, specOf(job)).job;
  refuseWhileUpdating(cluster, job);
  const restarting = chosen(job, instances);
  const stopped = subtract(restarting, union(job.intent));
  const intent = assign(job.intent, stopped, job.config);
  const isPaced = isLongRunning(spec) && anyServes(cluster, job, restarting);
  return withinLimits(cluster, job.config, () => {
    const next = nextVersion(cluster, job);
    if (!isPaced) return setIntent(cluster, next, intent, restarting);
    const stored = setIntent(cluster, next, job.intent);
    startUpdate(cluster, stored, 'restart', intent, restarting);
    return stored;
  });
}

/** Stops the job. It is forgotten once its tasks have ended. */
export function deleteJob(cluster: Cluster, job: Job): Job {
  return retireJob(cluster, resetJob(cluster, job));
}

/** Deletes a job so that `successor` can have its name. If the successor would be refused, so is this. */
export function deleteJobFor(cluster: Cluster, job: Job, successor: JobSpec, only?: Ranges): void {
  const { key } = deleteJob(cluster, job);
  cluster.store.rehearse(() => {
    cluster.tables.jobs.delete(key);
    applyJob(cluster, successor, { only });
  });
}

/** Starts no more runs of the job, and forgets it once its tasks have ended by themselves. */
export function retireJob(cluster: Cluster, job: Job): Job {
  if (job.deleting) return job;
  cancelWaitingRun(cluster, job);
  const deleting = { ...job, deleting: true, nextTickMs: undefined };
  cluster.tables.jobs.put(deleting);
  return deleting;
}

function withinLimits<T>(cluster: Cluster, config: Config, change: () => T): T {
  return withinBounds(cluster, config.job, () => withinQuota(cluster, config, change));
}

/** Whether a change to these instances has anything to disrupt. If not, it need not be paced. */
function anyServes(
  { indexes }: Cluster,
  job: Job,
  instances: Ranges,
  isDisrupted: (task: Task) => boolean = () => true,
): boolean {
  const { current, outgoing } = indexes.entryOf(job.config);
  const serves = (task: Task | undefined): boolean =>
    task !== undefined &&
    isLongRunning(task.config.spec) &&
    isOnHost(task.status) &&
    task.status !== 'KILLING' &&
    rangeHolding(instances, task.instance) !== undefined &&
    isDisrupted(task);
  return current.some(serves) || [...(outgoing?.values() ?? [])].some(serves);
}

/** A lower count stops tasks at once, but a system job leaves its hosts at the pace of an update. */
function disruptsAny(cluster: Cluster, job: Job, intent: Intent): boolean {
  const canAmend = amendmentTest(cluster);
  return anyServes(cluster, job, difference(job.intent, intent), (task) => {
    const wanted = rangeHolding(intent, task.instance)?.config;
    if (!wantedConfig(job, task.instance)) return false;
    return wanted ? !canAmend(task, wanted) : task.config.spec.kind === 'system';
  });
}

function blankJob({ tables }: Cluster, written: Written): Job {
  return {
    key: tables.jobs.nextKey,
    name: written.config.job,
    version: 0,
    ...written,
    since: { version: 0, atMs: 0, cause: '' },
    intent: [],
    unapplied: [],
    restarting: [],
    failed: [],
    deleting: false,
  };
}

function intentFor(
  cluster: Cluster,
  old: Job,
  { config, instances }: Written,
  only?: Ranges,
): Intent {
  const { kind } = config.spec;
  if (kind === 'cron') return intentOfRun(cluster, old, config);
  const all = kind === 'system' ? systemInstances(cluster, old, () => config) : below(instances);
  if (all.length === 0 && anyServes(cluster, old, union(old.intent))) {
    const fix = `check them, or stop it with "boreal stop ${old.name}"`;
    throw new Refusal(
      'conflict',
      `No host suits the new constraints of ${old.name}, so all its tasks would stop; ${fix}.`,
    );
  }
  const intent = assign([], all, config);
  if (!only) return intent;
  return overlay(old.intent, intent, within(old, only, union(all, old.intent)));
}

/** Whether this very request started the update, and only its answer was lost. */
function isRepeatOf(cluster: Cluster, update: Update, written: Written, only?: Ranges): boolean {
  const asked = definitionAt(cluster.indexes.entryOf(update), update.version);
  if (update.kind === 'restart' || !asked || !isSameDefinition(asked, written)) return false;
  const { config, instances } = written;
  const all = config.spec.kind === 'system' ? union(update.to) : below(instances);
  const intent = assign([], all, config);
  // One that took over began from something other than its `from`.
  const others = update.goodVersion === undefined ? update.from : update.to;
  return difference(update.to, only ? overlay(others, intent, only) : intent).length === 0;
}

function checkKind(old: Job, { kind }: TaskSpec, only: Ranges | undefined): void {
  const was = old.config.spec.kind;
  if (was !== kind && [was, kind].some((each) => each === 'cron' || each === 'system')) {
    const fix = `delete it first ("boreal delete ${old.name}"), or use another name`;
    throw new Refusal(
      'conflict',
      `${old.name} is a ${was} job and cannot become a ${kind} job; ${fix}.`,
    );
  }
  if (only && !isLongRunning({ kind })) {
    throw new Refusal('invalid', `A ${kind} job has no canaries; apply all of ${old.name}.`);
  }
  if (only && was !== kind) {
    const why = `${old.name} is a ${was} job, and cannot become a ${kind} in part`;
    throw new Refusal('invalid', `${why}; apply all of it.`);
  }
}

function refuseForSystemJob({ name }: Job, what: string): never {
  const fix = 'change its constraints, or drain the host';
  throw new Refusal('invalid', `${name} is a system job and cannot be ${what}; ${fix}.`);
}

function chosen(job: Job, instances: Ranges | undefined): Ranges {
  const all = union(job.intent, job.config.spec.kind === 'system' ? [] : below(job.instances));
  return instances ? within(job, instances, all) : all;
}

function within({ name }: Job, instances: Ranges, all: Ranges): Ranges {
  const unknown = subtract(instances, all);
  if (unknown.length === 0) return instances;
  const fix = all.length > 0 ? `choose from ${formatRanges(all)}` : 'it has none';
  throw new Refusal('invalid', `${name} has no instance ${formatRanges(unknown)}; ${fix}.`);
}

/** Stores its configuration, unless the job has that already. */
function writtenFrom(cluster: Cluster, spec: JobSpec): Written {
  const { task, instances, policy } = partsOf(spec);
  return { config: configFor(cluster, jobKeyOf(spec), task), instances, policy };
}

function configFor({ indexes, tables }: Cluster, job: string, spec: TaskSpec): Config {
  for (const config of indexes.jobs.get(job)?.configs ?? []) {
    if (sameJson(config.spec, spec)) return config;
  }
  const config = { key: tables.configs.nextKey, job, spec };
  tables.configs.put(config);
  return config;
}
