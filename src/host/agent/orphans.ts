/**
 * Tasks outlive their agent, so one that has lost its data directory may have orphans: tasks that
 * still run, and that no journal knows. They are found by what the kernel says of each process.
 */
import { readdirSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { SECOND } from '../../model/clock.ts';
import { ensure } from '../../model/maps.ts';
import { cgroupFor, destroyCgroup, signal } from '../runtime/cgroups.ts';
import { cgroupNameOf, ORIGIN_VARIABLE, type Origin, type Runtime } from '../runtime/context.ts';
import { filesIn, filesOf, removeTree } from '../runtime/files.ts';
import {
  bootId,
  isAlive,
  listProcesses,
  type MarkedProcess,
  readProc,
} from '../runtime/processes.ts';
import { supervise } from '../runtime/run.ts';
import { secretsPrefixOf } from '../runtime/secrets.ts';
import { pollUntil, untilItWorks } from '../runtime/waiting.ts';
import type { Say } from './warnings.ts';
import type { DataDir } from './data-dir.ts';
import type { Journal } from './journal.ts';
import { parseJson } from './json-files.ts';

/** The job's own grace period was lost with the task's files. */
const GRACE_MS = 10 * SECOND;
const ORIGIN = new RegExp(`(?:^|\0)${ORIGIN_VARIABLE}=([^\0]*)`);

export interface Orphan {
  /** The task's directory, as it was when the task started. */
  readonly root: string;
  /** Absent if it ran in this agent's data directory. Otherwise it may be another host's. */
  readonly origin: Origin | undefined;
  /**
   * The shells that watch its commands, their helpers, and any other process that was traced to it.
   */
  readonly processes: MarkedProcess[];
}

/** Of this data directory, and of any on the machine that is gone. Call it before starting a task. */
export async function findOrphans(dir: DataDir, journal: Journal): Promise<Orphan[]> {
  const live = [...journal.records.values()].filter((record) => record.live);
  const known = new Set(live.map(({ taskId }) => basename(filesOf(dir.tasks, taskId).root)));
  const realTasksDir = realPathOf(dir.tasks);
  const orphans = new Map<string, Orphan>();
  for (const found of await listProcesses()) {
    const name = taskNameIn(realTasksDir, found);
    const origin = name === undefined ? originOf(found) : undefined;
    const root = name === undefined ? origin?.root : join(dir.tasks, name);
    if (root === undefined) continue;
    if (!isWatcher(found) && !cgroupsOf(found).includes(cgroupNameOf(root))) continue;
    const ours = identityOf(filesIn(join(dir.tasks, basename(root))).context);
    // Read through the process's own root, since another agent may use the same path in a
    // container.
    const its = identityOf(filesIn(`/proc/${found.pid}/root${root}`).context);
    const isAdoptable = ours !== undefined && known.has(basename(root));
    if (isAdoptable || (its !== undefined && its !== ours)) continue;
    ensure(orphans, root, () => ({ root, origin, processes: [] })).processes.push(found);
  }
  return [...orphans.values()];
}

/** The real path, even of a file that has been deleted. */
function realPathOf(path: string): string {
  return ifAble(() => realpathSync(path)) ?? join(realPathOf(dirname(path)), basename(path));
}

/** The entry of `tasksDir` beneath which it works. The kernel keeps the path of a deleted directory. */
function taskNameIn(tasksDir: string, { pid }: MarkedProcess): string | undefined {
  const cwd = ifAble(() => readlinkSync(`/proc/${pid}/cwd`));
  return cwd?.startsWith(`${tasksDir}/`) ? cwd.slice(tasksDir.length + 1).split('/')[0] : undefined;
}

/**
 * Whether it is one of the agent's wrapper shells. A task can set any variable, so the mark counts
 * only on a process of the agent's own user.
 */
function isWatcher({ pid, mark }: MarkedProcess): boolean {
  return Boolean(mark) && readProc(pid, 'status').includes(`\nUid:\t${process.getuid?.()}\t`);
}

function originOf(found: MarkedProcess): Origin | undefined {
  const text = isWatcher(found) && ORIGIN.exec(readProc(found.pid, 'environ'))?.[1];
  const origin = text ? (parseJson(text) as Origin | null | undefined) : undefined;
  return typeof origin?.root === 'string' ? origin : undefined;
}

const cgroupsOf = ({ pid }: MarkedProcess): string[] => readProc(pid, 'cgroup').split(/[/\n]/);

function identityOf(path: string): string | undefined {
  const file = ifAble(() => statSync(path));
  return file && `${file.dev}:${file.ino}`;
}

function ifAble<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** Resolves once all their processes, containers, cgroups and secrets are gone. */
export async function stopOrphans(
  orphans: readonly Orphan[],
  { cgroups, secretsParent }: Pick<Runtime, 'cgroups' | 'secretsParent'>,
  say: Say,
): Promise<void> {
  if (orphans.length === 0) return;
  const count = orphans.length === 1 ? 'a task' : `${orphans.length} tasks`;
  say(`Stopping ${count} that this host had started before it lost its data.`);
  await Promise.all(orphans.map(stopCommands));

  // Kill what is left by cgroup name: a container's first process belongs to no command, and the
  // cgroup may be under another parent than the present one.
  const names = new Set(orphans.map(({ root }) => cgroupNameOf(root)));
  await pollUntil(async () => {
    const all = await untilItWorks(listProcesses);
    const left = all.filter((each) => cgroupsOf(each).some((name) => names.has(name)));
    for (const { pid } of left) signal(pid, 'SIGKILL');
    return left.length === 0;
  });
  if (cgroups) {
    for (const name of names) await untilItWorks(() => destroyCgroup(cgroupFor(cgroups, name)));
  }

  if (secretsParent === undefined) return;
  const prefixes = orphans.map(({ root }) => secretsPrefixOf(root));
  for (const name of ifAble(() => readdirSync(secretsParent)) ?? []) {
    if (prefixes.some((prefix) => name.startsWith(prefix))) {
      await removeTree(join(secretsParent, name)).catch(() => {});
    }
  }
}

/** Each as in any stop: SIGTERM first, and SIGKILL after the grace. */
async function stopCommands({ root, processes }: Orphan): Promise<void> {
  const runs = new Map<string, MarkedProcess[]>();
  for (const each of processes.filter(isWatcher)) ensure(runs, each.mark!, () => []).push(each);
  const stops = Array.from(runs, ([mark, members]) => {
    const shell = members.find(({ pid }) => readProc(pid, 'cmdline').includes('\0boreal-task\0'));
    const pid = (shell ?? members[0]!).session;
    // Without its shell, a run is still known by its mark.
    const started = members.find((each) => shell && each.pid === pid)?.started ?? '';
    const id = { pid, started, boot: bootId(), mark };
    const ended = pollUntil(() => !isAlive(id)).then(() => undefined);
    const run = supervise({ id, dir: root, watched: true, ended, gone: () => ended }, undefined);
    run.stop(Date.now() + GRACE_MS);
    return run.ended;
  });
  await Promise.all(stops);
}
