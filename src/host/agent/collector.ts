/** Removes the files of ended tasks: when they are old, and sooner when the disk is nearly full. */
import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE, SECOND } from '../../model/clock.ts';
import type { Cache } from '../runtime/fetching/cache.ts';
import { DIRE_SHARE, diskAt, shortageOf } from './disk.ts';

const EVERY_MS = SECOND;

/**
 * Someone may be about to read why a task ended, so files this recent are removed only when the
 * disk is almost full.
 */
const RECENT_MS = 10 * MINUTE;

export interface Retention {
  readonly keepMs: number;
  readonly minFreeMib?: number;
}

export interface Collectable {
  /** Ended tasks that still have files, oldest first. */
  ended(): Iterable<{ readonly taskId: string; readonly atMs: number }>;
  /** Never rejects. */
  removeFiles(taskId: string): Promise<void>;
  /** Ends tasks that outgrew their disk, and removes their sandboxes but not their logs. */
  removeOverruns(): Promise<void>;
}

export async function collectForEver(
  tasks: Collectable,
  cache: Cache,
  dir: string,
  { keepMs, minFreeMib }: Retention,
): Promise<never> {
  const isShort = (share: number): Promise<boolean> =>
    diskAt(dir).then(
      (disk) => shortageOf(disk, share, minFreeMib) !== undefined,
      () => false,
    );
  const shareFor = (endedAtMs = Date.now()): number =>
    Date.now() - endedAtMs < RECENT_MS ? DIRE_SHARE : 1;
  for (;;) {
    const [oldest] = tasks.ended();
    const needsRoom = await isShort(shareFor(oldest?.atMs));
    // First, so that one task's excess does not cost all the others their logs.
    if (needsRoom) await tasks.removeOverruns();
    for (const { taskId, atMs } of tasks.ended()) {
      const isDue = Date.now() - atMs >= keepMs || (needsRoom && (await isShort(shareFor(atMs))));
      if (!isDue) break;
      await tasks.removeFiles(taskId);
    }
    // The cache goes last, as it is what lets tasks start while a registry is down.
    if (needsRoom && (await isShort(DIRE_SHARE))) await cache.trim(0).catch(() => {});
    await sleep(EVERY_MS, undefined, { ref: false });
  }
}
