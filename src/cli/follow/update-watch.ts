import type { BorealClient } from '../../client/client.ts';
import type { UpdateStatus } from '../../model/update.ts';
import type { UpdateView } from '../../protocol/changes.ts';
import { printableData } from '../printable.ts';
import { updateProgress } from '../views/progress-rows.ts';
import { eventLine } from '../views/updates.ts';
import type { Outcome } from './outcome.ts';
import { watchUntilDone, type Watch } from './watch.ts';

const RESULTS: Record<UpdateStatus, Outcome['result'] | undefined> = {
  ROLLING_FORWARD: undefined,
  ROLLING_BACK: undefined,
  ROLL_FORWARD_PAUSED: 'paused',
  ROLL_BACK_PAUSED: 'paused',
  ROLL_FORWARD_AWAITING_PULSE: 'awaiting-pulse',
  ROLL_BACK_AWAITING_PULSE: 'awaiting-pulse',
  ROLLED_FORWARD: 'running',
  ROLLED_BACK: 'rolled-back',
  ABORTED: 'aborted',
  FAILED: 'failed',
};

/**
 * Ends with the update, or when that needs somebody to act. If `untilDone`, it waits for them, and
 * goes on to follow a change that takes over.
 */
export function updateWatch(
  client: BorealClient,
  job: string,
  id: number,
  { untilDone = false, seen }: { untilDone?: boolean; seen?: UpdateView } = {},
): Watch {
  let toldUntil = seen?.changed;
  let successor: Watch | undefined;
  return {
    job,
    async look(status, roomIsComing) {
      if (successor) return successor.look(status, roomIsComing);
      const update = await client.update(id);
      if (untilDone && update.supersededBy) {
        const latest = (await client.status(job)).update!.id;
        successor =
          latest === id
            ? watchUntilDone(client, job)
            : updateWatch(client, job, latest, { untilDone });
        const news = [eventLine(printableData(update), printableData(update.events.at(-1)!))];
        return { news, row: updateProgress(update) };
      }
      const result = untilDone && update.active ? undefined : RESULTS[update.status];
      const since = toldUntil ?? update.started;
      toldUntil = update.changed;
      // The final event is left out, since the outcome reports it.
      const turns = update.events.slice(0, result && -1).filter(({ time }) => time > since);
      const news = printableData(turns).map((event) => eventLine(printableData(update), event));
      return result ? { news, ending: { result, update } } : { news, row: updateProgress(update) };
    },
  };
}
