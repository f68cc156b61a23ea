/**
 * Any job as Aurora's clients see it: the configuration that they submitted, or else one derived
 * from the job.
 */
import { withoutDigest } from '../model/containers.ts';
import { sameJson } from '../model/equal.ts';
import { Refusal } from '../model/errors.ts';
import { type JobSpec, partsOf, type TaskSpec } from '../model/job.ts';
import { whyTooComplex } from '../model/json-bounds.ts';
import type { Policy } from '../model/policy.ts';
import { check } from '../model/schema.ts';
import type { Config } from '../model/task.ts';
import { isProduction, type Tiers } from '../model/tiers.ts';
import type { JobEntry } from '../store/indexes.ts';
import { describeTask } from './describe.ts';
import { specFromAurora } from './from-aurora.ts';
import { slaToAurora } from './policies.ts';
import { requestedPorts } from './ports.ts';
import { type JobConfiguration, jobConfiguration, type TaskConfig } from './types.ts';

const LINKED_PORTS = ['http', 'health'];

type AuroraForm = Pick<JobConfiguration, 'owner'> & { readonly taskConfig: TaskConfig };

/** Cached, since listings ask repeatedly. Held weakly, since each is twice the size of its job. */
const forms = new WeakMap<TaskSpec, { aurora: string | undefined; form: WeakRef<AuroraForm> }>();

function wordingOf(spec: TaskSpec, { aurora }: Policy): AuroraForm {
  const known = forms.get(spec);
  const kept = known?.aurora === aurora ? known?.form.deref() : undefined;
  if (kept) return kept;
  const form = originalOf(spec, aurora) ?? { taskConfig: describeTask(spec) };
  forms.set(spec, { aurora, form: new WeakRef(form) });
  return form;
}

/**
 * A job can be edited without updating its `aurora` field, so that is used only while it still
 * translates to this task.
 */
function originalOf(spec: TaskSpec, aurora: string | undefined): AuroraForm | undefined {
  if (aurora === undefined || whyTooComplex(aurora)) return undefined;
  try {
    const checked = check(jobConfiguration, JSON.parse(aurora));
    if ('mistakes' in checked) return undefined;
    const { owner, taskConfig } = checked.value;
    if (!taskConfig) return undefined;
    const { spec: meant } = specFromAurora({
      taskConfig: { ...taskConfig, slaPolicy: undefined },
      instanceCount: 1,
      cronSchedule: spec.kind === 'cron' ? '@daily' : undefined,
    });
    // The digest is Boreal's addition, unless the original gave it.
    const isPinned = spec.image !== undefined && withoutDigest(spec.image) === meant.image;
    const { task } = partsOf(isPinned ? { ...meant, image: spec.image } : meant);
    return sameJson(task, spec) ? { owner, taskConfig } : undefined;
  } catch (error) {
    if (error instanceof Refusal || error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** With the fields that Aurora's scheduler filled in, and empty sets in place of absent ones. */
export function taskConfigOf(spec: TaskSpec, policy: Policy, tiers: Tiers): TaskConfig {
  const { taskConfig: task } = wordingOf(spec, policy);
  const { slaPolicy: _, taskLinks = {}, ...rest } = task;
  const tier = Object.hasOwn(tiers, spec.tier) ? tiers[spec.tier] : undefined;
  const links = requestedPorts(task)
    .filter((name) => LINKED_PORTS.includes(name))
    .map((name) => [name, `http://%host%:%port:${name}%`] as const);
  return {
    owner: {},
    constraints: [],
    metadata: [],
    mesosFetcherUris: [],
    container: { mesos: {} },
    ...rest,
    tier: spec.tier,
    production: tier !== undefined && isProduction(tier),
    taskLinks: Object.keys(taskLinks).length > 0 ? taskLinks : Object.fromEntries(links),
    ...(policy.sla && { slaPolicy: slaToAurora(policy.sla) }),
  };
}

/** For a task, which may run an earlier configuration than its job's. */
export function taskConfigIn(
  { job, versions }: JobEntry,
  config: Config,
  tiers: Tiers,
): TaskConfig {
  const definition =
    job?.config === config ? job : versions.findLast((past) => past.config === config);
  return taskConfigOf(config.spec, definition?.policy ?? {}, tiers);
}

export function jobConfigurationOf(job: JobSpec, tiers: Tiers): JobConfiguration {
  const { task, instances, policy } = partsOf(job);
  const taskConfig = taskConfigOf(task, policy, tiers);
  return {
    key: taskConfig.job,
    owner: wordingOf(task, policy).owner ?? taskConfig.owner,
    ...(policy.schedule !== undefined && { cronSchedule: policy.schedule }),
    // Aurora has no `wait`. Like CANCEL_NEW, it lets a run finish.
    cronCollisionPolicy:
      policy.schedule === undefined || policy.onCollision === 'kill-existing'
        ? 'KILL_EXISTING'
        : 'CANCEL_NEW',
    taskConfig,
    instanceCount: instances,
  };
}
