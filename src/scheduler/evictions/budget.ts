/** The one test that an update, a restart or a drain must pass before it stops a task. */
import type { Host } from '../../model/host.ts';
import type { Task } from '../../model/task.ts';
import { formatDuration } from '../../model/units.ts';
import type { Wait } from '../agenda.ts';
import type { Cluster } from '../cluster.ts';

/** Undefined if the job's SLA lets the task be stopped now. Stop it in the same transaction. */
export function untilBudget(cluster: Cluster, task: Task, drain?: Host['drain']): Wait | undefined {
  const { indexes, availability, approvals, clock } = cluster;
  const own = indexes.entryOf(task.config).job;
  const borrows = own && drain?.sla && !own.policy.sla && task.config.spec.kind === 'service';
  const job = borrows ? { ...own, policy: { ...own.policy, sla: drain.sla } } : own;
  const sla = job?.policy.sla;
  if (!sla || task.status !== 'RUNNING') return undefined;
  if (sla.coordinator)
    return approvals.untilApproved(task, sla.coordinator, sla.statusKey, drain?.deadlineMs);

  const nowMs = clock.now();
  if (!availability.matters(task, nowMs, job)) return undefined;
  const { up, required, nextUpMs } = availability.headcountOf(job, nowMs);
  if (up > required) return undefined;
  const long = sla.for > 0 ? ` for ${formatDuration(sla.for)}` : '';
  return {
    kind: 'sla',
    detail: `its SLA needs ${required} up${long}, and stopping this one would leave ${up - 1}`,
    untilMs: nextUpMs,
    waitList: job.name,
  };
}
