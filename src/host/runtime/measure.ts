/** Measures what no cgroup does: the size of a sandbox, and processes one by one. */
import { execFile } from 'node:child_process';
import { type Dir, lstatSync, opendirSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { promisify } from 'node:util';
import { HAS_PROC, readProc } from './processes.ts';

const KIB = 1024;
const BLOCK_BYTES = 512;
/** Linux reports times in hundredths of a second, whatever its real tick. */
const MS_PER_TICK = 10;
const ENTRIES_PER_SLICE = 500;

/** The blocks in use beneath a directory, following no link. Stops counting once past `enough`. */
export async function diskBytes(root: string, enough = Infinity): Promise<number> {
  const linked = new Set<number>();
  // As latin1, a name that is not UTF-8 comes back unchanged.
  const dirs = [Buffer.from(root).toString('latin1')];
  let bytes = 0;
  let entries = 0;
  for (let path = dirs.pop(); path !== undefined && bytes <= enough; path = dirs.pop()) {
    let dir: Dir | undefined;
    try {
      dir = opendirSync(Buffer.from(path, 'latin1'), { encoding: 'latin1' });
      for (let entry = dir.readSync(); entry && bytes <= enough; entry = dir.readSync()) {
        const child = `${path}/${entry.name}`;
        const stats = lstatSync(Buffer.from(child, 'latin1'), { throwIfNoEntry: false });
        if (!stats || linked.has(stats.ino)) continue;
        if (stats.isDirectory()) dirs.push(child);
        else if (stats.nlink > 1) linked.add(stats.ino);
        bytes += stats.blocks * BLOCK_BYTES;
        if (++entries % ENTRIES_PER_SLICE === 0) await setImmediate();
      }
    } catch {
      // The task has just removed it, or has made it unreadable.
    } finally {
      dir?.closeSync();
    }
  }
  return bytes;
}

export interface ProcessUsage {
  /** In all so far. */
  readonly cpuMs: number;
  readonly ramBytes: number;
}

/** Memory that forks share counts once for each, unless `exact`, which is much slower. */
export async function usageOfProcesses(
  pids: readonly number[],
  exact = false,
): Promise<ProcessUsage> {
  const each = HAS_PROC ? pids.map((pid) => fromProc(pid, exact)) : await usageFromPs(pids);
  return {
    cpuMs: each.reduce((sum, { cpuMs }) => sum + cpuMs, 0),
    ramBytes: each.reduce((sum, { ramBytes }) => sum + ramBytes, 0),
  };
}

function fromProc(pid: number, exact: boolean): ProcessUsage {
  const stat = readProc(pid, 'stat');
  // Its own times, and those of the children that it has collected.
  const ticks = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(11, 15);
  const kibIn = (file: string): number => {
    const rows = readProc(pid, file).matchAll(/^(?:Rss|Pss_)(?:Anon|Shmem):\s+(\d+)/gm);
    return [...rows].reduce((sum, [, kib]) => sum + Number(kib), 0);
  };
  return {
    cpuMs: ticks.reduce((sum, each) => sum + Number(each), 0) * MS_PER_TICK,
    ramBytes: ((exact && kibIn('smaps_rollup')) || kibIn('status')) * KIB,
  };
}

export async function usageFromPs(pids: readonly number[]): Promise<ProcessUsage[]> {
  if (pids.length === 0) return [];
  const flags = ['-o', 'rss=', '-o', 'time=', '-p', pids.join(',')];
  // It fails if they have all ended.
  const { stdout } = await promisify(execFile)('/bin/ps', flags).catch(() => ({ stdout: '' }));
  const rows = stdout.matchAll(/^ *(\d+) +(?:(\d+)-)?([\d:.]+)/gm);
  return Array.from(rows, ([, kib, days = 0, clock = '']) => {
    const seconds = clock.split(':').reduce((sum, part) => sum * 60 + Number(part), 0);
    return { cpuMs: (Number(days) * 86_400 + seconds) * 1000, ramBytes: Number(kib) * KIB };
  });
}
