/** What the operating system says about processes: from /proc on Linux, from `ps` elsewhere. */
import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { promisify } from 'node:util';

/** Pids are used again, so only a pid with its start time names a process. */
export interface ProcessId {
  readonly pid: number;
  readonly started: string;
}

export interface Process extends ProcessId {
  readonly parent: number;
  readonly group: number;
  /** Where only `ps` can tell, the group stands in for it. */
  readonly session: number;
}

export interface MarkedProcess extends Process {
  /** The value of `MARK_VARIABLE` that it started with, where that can be read. */
  readonly mark?: string;
}

/** Inherited by all that a command starts, so it identifies even a daemon that left its session. */
export const MARK_VARIABLE = 'BOREAL_RUN_ID';

export const HAS_PROC = process.platform === 'linux';
const MARK = new RegExp(`(?:^|\0)${MARK_VARIABLE}=([^\0]*)`);
const READS_PER_SLICE = 200;
const MAX_LISTINGS = 5;
const PS_COLUMNS = ['pid', 'ppid', 'pgid', 'stat', 'lstart'].flatMap((name) => ['-o', `${name}=`]);
/** `lstart` must read the same after the agent restarts in another locale or zone. */
const PS_OPTIONS = { encoding: 'utf8', env: { LC_ALL: 'C', TZ: 'UTC' } } as const;

let boot: string | undefined;

/** Changes when the machine restarts, which ends every process. */
export function bootId(): string {
  boot ??= (
    HAS_PROC
      ? readFileSync('/proc/sys/kernel/random/boot_id', 'utf8')
      : execFileSync('/usr/sbin/sysctl', ['-n', 'kern.bootsessionuuid'], { encoding: 'utf8' })
  ).trim();
  return boot;
}

/** Undefined once it has ended, even if nobody has collected it yet. */
export function findProcess(pid: number): Process | undefined {
  if (HAS_PROC) return parseStat(readProc(pid, 'stat'));
  const ps = spawnSync('/bin/ps', [...PS_COLUMNS, '-p', String(pid)], PS_OPTIONS);
  if (ps.error) throw ps.error;
  return parsePs(ps.stdout)[0];
}

export function isAlive({ pid, started }: ProcessId): boolean {
  return findProcess(pid)?.started === started;
}

export function listProcesses(): Promise<MarkedProcess[]> {
  return HAS_PROC ? listFromProc() : listFromPs();
}

export async function listFromPs(): Promise<Process[]> {
  const options = { ...PS_OPTIONS, maxBuffer: 64 * 2 ** 20 };
  return parsePs((await promisify(execFile)('/bin/ps', ['-A', ...PS_COLUMNS], options)).stdout);
}

let previous = new Map<number, MarkedProcess | undefined>();

async function listFromProc(): Promise<MarkedProcess[]> {
  const found = new Map<number, MarkedProcess | undefined>();
  // A process can fork and end while we read, so list again until nothing is new.
  for (let listing = 0; listing < MAX_LISTINGS; listing++) {
    const pids = readdirSync('/proc').map(Number);
    const fresh = pids.filter((pid) => pid > 0 && !found.has(pid));
    if (fresh.length === 0) break;
    for (const pid of fresh) {
      const process = findProcess(pid);
      found.set(pid, process && { ...process, mark: markOf(process) });
      if (found.size % READS_PER_SLICE === 0) await setImmediate();
    }
  }
  previous = found;
  return [...found.values()].filter((process) => process !== undefined);
}

function markOf({ pid, started }: Process): string | undefined {
  const known = previous.get(pid);
  if (known?.started === started && known.mark !== undefined) return known.mark;
  const environment = readProc(pid, 'environ');
  // It reads as empty in the middle of an exec, so that answer is not kept.
  return environment === '' ? undefined : (MARK.exec(environment)?.[1] ?? '');
}

/** Empty if the process is gone or is not ours to read. Other errors are thrown. */
export function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'utf8');
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes(code)) return '';
    throw error;
  }
}

/** See proc_pid_stat(5). */
export function parseStat(text: string): Process | undefined {
  // The name, in brackets, may itself hold brackets and spaces.
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ', 20);
  const [state, parent, group, session] = fields;
  const [threads, , started] = fields.slice(17);
  // A process shows as a zombie once its first thread has ended, while the rest still hold ports.
  const ended = (state === 'Z' || state === 'X') && Number(threads) <= 1;
  if (started === undefined || ended) return undefined;
  return {
    pid: Number.parseInt(text),
    parent: Number(parent),
    group: Number(group),
    session: Number(session),
    started,
  };
}

function parsePs(text: string): Process[] {
  const rows = text.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z\s]\S* +(.*\S)/gm);
  return Array.from(rows, ([, pid, parent, group, started = '']) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    session: Number(group),
    started,
  }));
}
