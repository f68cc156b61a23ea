/** Which changes are events, and what each says. Nothing here may show a job's specification. */
import type { CronRun } from '../../../model/cron-run.ts';
import type { Host } from '../../../model/host.ts';
import type { Job } from '../../../model/intent.ts';
import { roleOf } from '../../../model/job.ts';
import { isEnded, type Status } from '../../../model/status.ts';
import { type Config, isHealthy, type Task } from '../../../model/task.ts';
import type { Update } from '../../../model/update.ts';
import type { UpdateSummary } from '../../../protocol/changes.ts';
import { type EventOf, TASK_STATES, typeFor } from '../../../protocol/events.ts';
import type { Quota } from '../../../store/tables.ts';
import { viewOfRun } from '../cron.ts';
import { plainMessage, viewOfAmounts, viewOfPorts } from '../views.ts';
import type { Source, Subject, EventFormat } from './event.ts';

const TYPE_OF_STATUS = new Map<Status, EventOf<'task'>['type']>(
  TASK_STATES.map((status) => [status, typeFor('task', status)]),
);

/** Rather than a change of readiness, or a deletion. */
const isTransition = (task: Task, before: Task | undefined): boolean =>
  task.status !== before?.status;

const outlines = new WeakMap<Config, Config>();

/** All that an event reads of a configuration. */
function outlineOf(config: Config): Config {
  let outline = outlines.get(config);
  if (!outline) {
    const { role, kind, ports } = config.spec;
    outline = { ...config, spec: { role, kind, ports } as Config['spec'] };
    outlines.set(config, outline);
  }
  return outline;
}

export const tasks: Source<Task, EventOf<'task'>> = {
  kept: (task) => ({ ...task, config: outlineOf(task.config) }),
  typeOf(before, after) {
    // Pruning an ended task is housekeeping.
    if (!after) return before && !isEnded(before.status) ? 'task.deleted' : undefined;
    if (isTransition(after, before)) return TYPE_OF_STATUS.get(after.status);
    if (isHealthy(after) === isHealthy(before!)) return undefined;
    return isHealthy(after) ? 'task.ready' : 'task.unready';
  },
  subjectOf: ({ config, host }) => ({ job: config.job, role: config.spec.role, host }),
  timeOf: (task, before) => (isTransition(task, before) ? task.event.atMs : undefined),
  dataOf: (task, before) => ({
    id: task.id,
    job: task.config.job,
    instance: task.instance,
    status: task.status,
    previous: before?.status,
    healthy: isHealthy(task),
    host: task.host ?? null,
    ports: viewOfPorts(task),
    message: isTransition(task, before) ? plainMessage(task, task.event) : task.condition?.message,
    ancestor: task.lineage.ancestor,
    exitCode: task.outcome?.exitCode,
    reason: task.outcome?.reason,
  }),
};

export const jobs: Source<Job, EventOf<'job'>> = {
  kept: ({ name, config, version, instances }) =>
    ({ name, config: outlineOf(config), version, instances }) as Job,
  typeOf(before, after) {
    if (!before) return 'job.created';
    if (!after) return 'job.deleted';
    if (after.deleting && !before.deleting) return 'job.deleting';
    return after.version === before.version ? undefined : 'job.changed';
  },
  subjectOf: ({ name, config }) => ({ job: name, role: config.spec.role }),
  dataOf: ({ name, config, version, instances }) => ({
    job: name,
    kind: config.spec.kind,
    version,
    instances,
  }),
};

export const hosts: Source<Host, EventOf<'host'>> = {
  typeOf(before, after) {
    if (!before) return 'host.added';
    if (!after) return 'host.removed';
    return after.mode === before.mode ? 'host.changed' : 'host.maintenance';
  },
  subjectOf: ({ name }) => ({ host: name }),
  dataOf: ({ name, address, mode }) => ({ host: name, address, mode }),
};

export const quotas: Source<Quota, EventOf<'quota'>> = {
  typeOf: (before, after) => (before?.limit === after?.limit ? undefined : 'quota.changed'),
  subjectOf: ({ role }) => ({ role }),
  dataOf: ({ role, limit }) => ({ role, limit: viewOfAmounts(limit!) }),
};

const subjectOfJob = ({ job }: { readonly job: string }): Subject => ({
  job,
  role: roleOf(job),
});

export const runs: Source<CronRun, EventOf<'cron'>> = {
  typeOf: (before, after) =>
    after && after.state !== before?.state ? typeFor('cron', after.state) : undefined,
  subjectOf: subjectOfJob,
  dataOf: viewOfRun,
};

export function typeOfUpdate(
  before: Update | undefined,
  after: Update,
): EventOf<'update'>['type'] | undefined {
  if (after.status !== before?.status) return typeFor('update', after.status);
  const hasMoved = after.passed !== before.passed || after.failed !== before.failed;
  return hasMoved ? 'update.progress' : undefined;
}

/** The log keeps a summary, since an update's row can be large and changes with every instance. */
export const updateSummaries: EventFormat<UpdateSummary, EventOf<'update'>> = {
  subjectOf: subjectOfJob,
  dataOf: (summary) => summary,
};
