/** Follows drains to their end. For each one that is stuck, it says once what would help. */
import type { BorealClient } from '../../client/client.ts';
import { SECOND } from '../../model/clock.ts';
import type { DrainView } from '../../protocol/changes.ts';
import { type Output, tell } from '../output.ts';
import { drainEndedView, drainFixesView } from '../views/drains.ts';
import { drainProgress } from '../views/progress-rows.ts';
import { poll } from './poll.ts';
import { progressFor } from './progress.ts';

/** Every replacement task waits for a host briefly, so advice is given only after this long. */
const STUCK_MS = 2 * SECOND;

interface Followed {
  /** How many tasks the host had at first. */
  readonly total: number;
  latest: DrainView;
  /** When a task last left the host, or nothing was blocking the drain. */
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
    } else if (now.left < before.left || drainFixesView(now).length === 0) {
      followed.movedAt = performance.now();
    } else if (!followed.isAdvised && performance.now() - followed.movedAt >= STUCK_MS) {
      followed.isAdvised = true;
      say(now, drainFixesView);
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
