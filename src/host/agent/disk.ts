/** The file system of the data directory: how full it is, and whether it can be written. */
import { rm, statfs, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { MIB } from '../../model/units.ts';

const FREE_SHARE = 0.1;
/** On a large disk a tenth is far more than tasks need, and logs would vanish for nothing. */
const MAX_DEFAULT_FREE_MIB = 5 * 1024;
const MAX_FREE_INODES = 100_000;

/** With less than this share of the minimum free, the collector removes all that it may. */
export const DIRE_SHARE = 0.1;

const WATCH_EVERY_MS = 200;
const SHARP_FALL = 0.25;

export interface Disk {
  readonly sizeMib: number;
  readonly usedMib: number;
  readonly freeMib: number;
  /** 0 for a file system that makes them as it needs them. */
  readonly inodes: number;
  readonly freeInodes: number;
}

export async function diskAt(dir: string): Promise<Disk> {
  const { blocks, bfree, bavail, bsize, files, ffree } = await statfs(dir);
  const mib = (count: number): number => (count * bsize) / MIB;
  return {
    sizeMib: mib(blocks),
    usedMib: mib(blocks - bfree),
    freeMib: mib(bavail),
    inodes: files,
    freeInodes: ffree,
  };
}

export const usualMinFreeMib = ({ sizeMib }: Pick<Disk, 'sizeMib'>): number =>
  Math.min(MAX_DEFAULT_FREE_MIB, sizeMib * FREE_SHARE);

/** What the disk has less of than this share of the minimum: space, inodes or neither. */
export function shortageOf(
  disk: Disk,
  share: number,
  minFreeMib = usualMinFreeMib(disk),
): 'space' | 'inodes' | undefined {
  if (disk.freeMib < minFreeMib * share) return 'space';
  const minInodes = Math.min(MAX_FREE_INODES, disk.inodes * FREE_SHARE);
  return disk.freeInodes < minInodes * share ? 'inodes' : undefined;
}

/**
 * Why no task could start on this disk, if so. Once full, it must free somewhat more to count as
 * healthy, so that it does not flap.
 */
export async function diskFault(
  dir: string,
  minFreeMib: number | undefined,
  wasFaulty: boolean,
): Promise<string | undefined> {
  try {
    const disk = await diskAt(dir);
    const leastMib = Math.min(minFreeMib ?? Infinity, usualMinFreeMib(disk));
    const shortage = shortageOf(disk, wasFaulty ? DIRE_SHARE : DIRE_SHARE / 2, leastMib);
    if (shortage) return shortage === 'space' ? 'its disk is full' : 'its disk has no inodes left';
    await writeFile(join(dir, 'write-test'), 'x', { mode: 0o600 });
    await rm(join(dir, 'write-test'));
    return undefined;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === 'ENOSPC' || code === 'EDQUOT') return 'its disk is full';
    return code === 'EROFS' ? 'its disk is read-only' : `its disk cannot be written (${code})`;
  }
}

/** Calls `fell` each time that a good part of what was free has gone. */
export async function watchFreeSpace(dir: string, fell: () => void): Promise<never> {
  for (let mostMib = 0; ; await sleep(WATCH_EVERY_MS, undefined, { ref: false })) {
    const { freeMib } = await diskAt(dir).catch(() => ({ freeMib: mostMib }));
    const hasFallen = freeMib < mostMib * (1 - SHARP_FALL);
    if (hasFallen) fell();
    if (hasFallen || freeMib > mostMib) mostMib = freeMib;
  }
}
