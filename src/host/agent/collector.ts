/** Removes the files of ended tasks: when they are old, and sooner when the disk is nearly full. */
import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE, SECOND } from '../../model/clock.ts';
import { SharedHistory } from '../../model/shared-history.ts';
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

export interface EndedTask {
  readonly taskId: string;
  readonly role: string;
  readonly atMs: number;
}

export interface Collectable {
  /** Ended tasks that still have files, oldest first. */
  ended(): Iterable<EndedTask>;
  /** What an ended task's files take on the disk. Never rejects. */
  bytesOf(taskId: string): Promise<number>;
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
      if (Date.now() - atMs < keepMs) break;
      await tasks.removeFiles(taskId);
    }
    if (needsRoom) await makeRoom(tasks, ({ atMs }) => isShort(shareFor(atMs)));
    // The cache goes last, as it is what lets tasks start while a registry is down.
    if (needsRoom && (await isShort(DIRE_SHARE))) await cache.trim(0).catch(() => {});
    await sleep(EVERY_MS, undefined, { ref: false });
  }
}

/**
 * Takes the oldest files of the role that holds the most bytes. If those may not go yet, it stops:
 * to go on to another role would let the first push out its logs after all.
 */
export async function makeRoom(
  tasks: Pick<Collectable, 'ended' | 'bytesOf' | 'removeFiles'>,
  mustGo: (task: EndedTask) => Promise<boolean>,
): Promise<void> {
  const history = new SharedHistory<EndedTask & { bytes: number; order: number }>(
    (a, b) => a.order - b.order,
  );
  for (const [order, task] of [...tasks.ended()].entries()) {
    // A role that holds nothing would never have its turn.
    const bytes = Math.max(1, await tasks.bytesOf(task.taskId));
    history.add(task.role, { ...task, bytes, order }, bytes);
  }
  for (let next = history.nextToGo(); next && (await mustGo(next)); next = history.nextToGo()) {
    history.delete(next.role, next, next.bytes);
    await tasks.removeFiles(next.taskId);
  }
}
