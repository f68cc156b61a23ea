/** How much of its memory and disk a host offers to tasks, where the operator did not say. */
import { setTimeout as sleep } from 'node:timers/promises';
import { HOUR, SECOND } from '../../model/clock.ts';
import { MIB } from '../../model/units.ts';
import { diskBytes } from '../runtime/measure.ts';
import { type Disk, diskAt, usualMinFreeMib } from './disk.ts';

const GIB = 1024;
/** What the shell and the log writers beside one process take. They are outside its task's limit. */
const LOG_KEEPERS_MIB = 2;
export const MAX_USUAL_CACHE_MIB = 20 * GIB;

const LOOK_EVERY_MS = 2 * SECOND;
const MEASURE_EVERY_MS = HOUR;
const FIRST_MEASURE_MS = 5 * SECOND;
/** A smaller change in the disk to offer is not worth telling the server. */
const NOTABLE_CHANGE = 0.05;

/** Reserves memory for the system, and for the log writers of as many tasks as the host may run. */
export function memoryOffer(totalMib: number): { ram: number; places: number } {
  const system = Math.min(totalMib / 4, GIB / 2 + totalMib / 64);
  const keepers = Math.min(totalMib / 16, GIB + totalMib / 128);
  return {
    ram: Math.floor(totalMib - system - keepers),
    places: Math.floor(keepers / LOG_KEEPERS_MIB),
  };
}

export const usualCacheMib = ({ sizeMib }: Pick<Disk, 'sizeMib'>): number =>
  Math.min(MAX_USUAL_CACHE_MIB, sizeMib / 5);

export interface DiskSettings {
  readonly cacheSize?: number;
  readonly minFreeDisk?: number;
}

/**
 * What others leave of the disk, less the cache and what is to stay free. `ownMib` is what the data
 * directory holds: the offer must not shrink under our own tasks as they use it.
 */
export function diskOffer(
  disk: Pick<Disk, 'sizeMib' | 'freeMib'>,
  ownMib: number,
  { cacheSize, minFreeDisk = usualMinFreeMib(disk) }: DiskSettings,
): number {
  const available = disk.freeMib + ownMib;
  const cache = cacheSize ?? Math.min(usualCacheMib(disk), available / 5);
  return Math.max(0, Math.floor(available - cache - Math.min(minFreeDisk, available / 10)));
}

/** Gives the disk to offer, and calls `changed` as other programs take much of it or give it back. */
export async function followDiskOffer(
  dir: string,
  settings: DiskSettings,
  changed: (mib: number) => void,
): Promise<number> {
  const measure = async (): Promise<number> => {
    const ownMib = (await diskBytes(dir)) / MIB;
    return diskOffer(await diskAt(dir), ownMib, settings);
  };
  // Adopting tasks waits for this. If measuring is slow, assume at first that all the used space is
  // ours.
  const disk = await diskAt(dir);
  let measuring = measure();
  const rough = sleep(FIRST_MEASURE_MS, diskOffer(disk, disk.usedMib, settings), { ref: false });
  let offered = await Promise.race([measuring, rough]);
  const differs = (mib: number): boolean => Math.abs(mib - offered) > offered * NOTABLE_CHANGE;

  /** Whether the offer could grow. The free space alone shows that, without measuring our files. */
  const hasGrown = async (): Promise<boolean> => {
    const least = diskOffer(await diskAt(dir), 0, settings);
    return least > offered && differs(least);
  };
  void (async (): Promise<never> => {
    for (; ; measuring = measure()) {
      const measured = await measuring.catch(() => offered);
      if (differs(measured)) changed((offered = measured));
      const dueMs = Date.now() + MEASURE_EVERY_MS;
      do await sleep(LOOK_EVERY_MS, undefined, { ref: false });
      while (Date.now() < dueMs && !(await hasGrown().catch(() => false)));
    }
  })();
  return offered;
}
