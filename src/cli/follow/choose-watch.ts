/** Which watch suits a change. */
import type { BorealClient } from '../../client/client.ts';
import { isLongRunning } from '../../model/job.ts';
import type { JobStatus } from '../../protocol/rest.ts';
import { cronRunWatch, scheduleWatch } from './cron-watch.ts';
import { updateWatch } from './update-watch.ts';
import { watchUntilDone, RolloutWatch, type Watch } from './watch.ts';

/** Call it before the change, and its result after, with the update that carries the change out. */
export async function prepareWatch(
  client: BorealClient,
  { job, kind }: Pick<JobStatus, 'job' | 'kind'>,
): Promise<(update: number | undefined) => Watch> {
  if (kind === 'cron') return () => scheduleWatch(client, job);
  const rollout = new RolloutWatch(client, job);
  if (isLongRunning({ kind })) await rollout.noteEarlierCrashes();
  return (update) => (update === undefined ? rollout : updateWatch(client, job, update));
}

/** For `wait`. It judges the job's last change, so its answer is the same however soon it is asked. */
export async function watchOfLastChange(client: BorealClient, job: string): Promise<Watch> {
  const status = await client.status(job);
  if (status.kind === 'cron') {
    // A run that waits counts only if the one before it is being stopped for it.
    const passedOver = status.counts.stopping > 0 ? /skipped|missed/ : /skipped|missed|waiting/;
    const run = (await client.runs(job)).runs.find(({ state }) => !passedOver.test(state));
    return run
      ? cronRunWatch(client, run.id, watchUntilDone(client, job))
      : scheduleWatch(client, job);
  }
  const seen = status.update && (await client.update(status.update.id));
  const wentWrong = seen?.status !== 'ROLLED_FORWARD';
  return seen && (seen.active || (wentWrong && seen.latest))
    ? updateWatch(client, job, seen.id, { untilDone: true, seen })
    : watchUntilDone(client, job);
}
