import { type TaskConfig, THERMOS_EXECUTOR } from './types.ts';

const NOTE = 'The content of this job is hidden; an admin can show it with "boreal grant add".';

export const HIDDEN_METADATA = [{ key: 'hidden', value: NOTE }];

/** What other roles see of a task: only the fields named here, and a note in place of the rest. */
export function withoutContent(task: TaskConfig): TaskConfig {
  const { job, owner, isService, priority, maxTaskFailures, production, tier } = task;
  const { resources, constraints, partitionPolicy, slaPolicy } = task;
  return {
    job,
    owner,
    isService,
    priority,
    maxTaskFailures,
    production,
    tier,
    resources,
    constraints,
    partitionPolicy,
    ...(slaPolicy && !slaPolicy.coordinatorSlaPolicy && { slaPolicy }),
    executorConfig: { name: THERMOS_EXECUTOR, data: JSON.stringify({ hidden: NOTE }) },
    metadata: HIDDEN_METADATA,
    mesosFetcherUris: [],
    taskLinks: {},
    container: { mesos: {} },
  };
}
