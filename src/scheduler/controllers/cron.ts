/** Fires schedules. A run and the job's next tick are written together, so no tick fires twice. */
import { MINUTE } from '../../model/clock.ts';
import type { Job } from '../../model/intent.ts';
import { nextTickMs, ticksAfter } from '../../model/schedule.ts';
import { isEnded } from '../../model/status.ts';
import { Agenda } from '../agenda.ts';
import type { Cluster } from '../cluster.ts';
import type { Activity } from '../work-loop.ts';
import { fire, record, settleRuns } from './cron-runs.ts';

/** A tick that is older than this when a server first sees it was missed. */
const LATE_MS = MINUTE;
/** Each takes a tenth of a millisecond or more to work out. */
const MAX_TICKS_COUNTED = 250;
const JOBS_PER_STEP = 10;

export function cron(cluster: Cluster): Activity {
  const { tables, indexes, store } = cluster;
  const agenda = new Agenda();
  const mark = (job: Job | undefined): void => {
    if (job?.config.spec.kind === 'cron') agenda.mark(job.key);
  };
  tables.jobs.all().forEach(mark);
  tables.jobs.watch('applied', (before, after) => mark(after ?? before));
  tables.tasks.watch('applied', (before, after) => {
    if (before?.config.spec.kind !== 'cron') return;
    if (!after || isEnded(after.status)) mark(indexes.job(before.config.job));
  });

  return (nowMs) => {
    for (const key of agenda.take(nowMs, JOBS_PER_STEP)) {
      const job = tables.jobs.get(key);
      if (job) {
        store.transact(() => {
          if ((job.nextTickMs ?? Infinity) <= nowMs) onTick(cluster, job, nowMs);
          settleRuns(cluster, indexes.entryOf(job.config));
        });
      }
      agenda.rest(key, job && { untilMs: tables.jobs.get(key)?.nextTickMs });
    }
    return agenda.nextMs;
  };
}

function onTick(cluster: Cluster, old: Job, nowMs: number): void {
  const { policy } = old;
  const due = [old.nextTickMs!];
  for (const tickMs of ticksAfter(policy, due[0]!)) {
    if (tickMs > nowMs || due.push(tickMs) === MAX_TICKS_COUNTED) break;
  }
  const isAll = due.length < MAX_TICKS_COUNTED;
  const latestMs = isAll ? due.at(-1)! : (nextTickMs(policy, nowMs - LATE_MS) ?? Infinity);
  const isOnTime = latestMs <= nowMs && nowMs - latestMs <= LATE_MS;
  const job = { ...old, nextTickMs: nextTickMs(policy, isAll ? latestMs : nowMs) };
  cluster.tables.jobs.put(job);

  const missed = due.length - (isOnTime && isAll ? 1 : 0);
  if (missed > 0) {
    const count = `${isAll ? '' : 'At least '}${missed} ${missed === 1 ? 'tick' : 'ticks'}`;
    const message = `${count} fell while no server was up.`;
    record(cluster, job, { trigger: 'schedule', state: 'missed', dueAtMs: due[0]!, message });
  }
  if (isOnTime) fire(cluster, job, { trigger: 'schedule', dueAtMs: latestMs });
  else if (policy.onMissed !== 'skip') fire(cluster, job, { trigger: 'catch-up', dueAtMs: nowMs });
}
