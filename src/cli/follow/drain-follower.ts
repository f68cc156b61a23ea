/** Follows drains to their end, and says once for each what would help if it stands still. */
import type { BorealClient } from '../../client/client.ts';
import { SECOND } from '../../model/clock.ts';
import type { DrainView } from '../../protocol/changes.ts';
import { type Output, tell } from '../output.ts';
import { drainEndedView, waysOnView } from '../views/drains.ts';
import { drainProgress } from '../views/progress-rows.ts';
import { poll } from './poll.ts';
import { progressFor } from './progress.ts';

/** Every successor has no host for a moment, which calls for no advice. */
const STUCK_MS = 2 * SECOND;

interface Followed {
  /** How many tasks the host had at first. */
  readonly total: number;
  latest: DrainView;
  /** When it last lost a task, or had nothing in its way. */
  movedAt: number;
  isAdvised?: boolean;
}

export async function followDrains(
  client: BorealClient,
  begun: readonly DrainView[],
  output: Output,
): Promise<DrainView[]> {
  const progress = progressFor(output);
  const all = begun.map(
    (latest): Followed => ({ total: latest.left, latest, movedAt: performance.now() }),
  );
  const open = new Set(all);

  function say(drain: DrainView, view: (drain: DrainView) => string[]): void {
    progress.clear();
    tell(output, drain, view);
  }

  async function look(followed: Followed): Promise<void> {
    const before = followed.latest;
    const now = (followed.latest = await client.drain(before.host));
    if (now.mode !== 'DRAINING') {
      open.delete(followed);
      say(now, drainEndedView);
    } else if (now.left < before.left || waysOnView(now).length === 0) {
      followed.movedAt = performance.now();
    } else if (!followed.isAdvised && performance.now() - followed.movedAt >= STUCK_MS) {
      followed.isAdvised = true;
      say(now, waysOnView);
    }
  }

  await poll(async () => {
    for (const followed of open) await look(followed);
    const rows = Array.from(open, ({ latest, total }) => drainProgress(latest, total));
    if (rows.length > 0) progress.update(rows);
    return rows.length === 0;
  }).finally(() => progress.clear());
  return all.map(({ latest }) => latest);
}
