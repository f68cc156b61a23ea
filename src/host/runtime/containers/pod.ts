/**
 * What all the commands of a task share: its process, IPC and mount namespaces. An idle process of
 * the agent's holds them and is pid 1 there, so a task's own processes take signals as they would
 * on a host. When it is killed with the task's cgroup, the kernel undoes the mount.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdirSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { type Cgroup, createRunCgroup } from '../cgroups.ts';
import { findProcess, type ProcessId } from '../processes.ts';
import { TOOLS_ENV } from '../tools.ts';
import { joinScript } from '../wrapper.ts';
import { runTool } from './run-tool.ts';

const UNSHARE = 'unshare --mount --propagation slave --pid --ipc --fork';
const POD_DIRS = ['layer', 'work', 'rootfs', 'shm'];

/** The layers have relative names, as a comma or a colon in a path would break the options. */
const MOUNT = `ln -s "$1" image &&
  mount -t overlay -o nodev,lowerdir=image,upperdir=layer,workdir=work overlay rootfs &&
  mount -t tmpfs -o nosuid,nodev,mode=1777 shm shm`;

/**
 * - /proc is still the host's, so it gives the pid by which the agent knows this process.
 * - With SIGCHLD ignored, the kernel collects the orphans that pid 1 inherits.
 */
const HOLD = `${MOUNT} &&
  read -r pid rest </proc/self/stat && echo "$pid" &&
  exec env --ignore-signal=CHLD sleep infinity >/dev/null 2>&1`;

/** The directories beneath `dir` that only the pod's mount namespace sees filled. */
export const mountsIn = (dir: string): { rootfs: string; shm: string } => ({
  rootfs: join(dir, 'rootfs'),
  shm: join(dir, 'shm'),
});

/** The image beneath the pod in `dir`, if there is one. */
export function imageRootIn(dir: string): string | undefined {
  const link = join(dir, 'image');
  return existsSync(link) ? readlinkSync(link) : undefined;
}

/** Rejects, with the cause, unless the kernel lets a pod be made in this empty directory. */
export async function tryPod(dir: string): Promise<void> {
  for (const name of ['empty', ...POD_DIRS]) mkdirSync(join(dir, name));
  const script = `cd "$2" && ${MOUNT}`;
  await runTool([...UNSHARE.split(' '), 'sh', '-c', script, 'boreal-pod', 'empty', dir]);
}

export async function startPod(dir: string, image: string, cgroup: Cgroup): Promise<ProcessId> {
  for (const name of POD_DIRS) mkdirSync(join(dir, name));
  // It gives the container's root its mode, which must not depend on the agent's umask.
  chmodSync(join(dir, 'layer'), 0o755);
  const script = `exec 2>&1; ${joinScript(createRunCgroup(cgroup, 'pod'))}exec ${UNSHARE} "$@"`;
  const child = spawn('/bin/sh', ['-c', script, 'sh', 'sh', '-c', HOLD, 'boreal-pod', image], {
    cwd: dir,
    env: TOOLS_ENV,
    detached: true,
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  await once(child, 'spawn');
  // Its first output is its pid, or an error message.
  let said = '';
  for await (const chunk of child.stdout) {
    said = String(chunk).trim();
    break;
  }
  const holder = /^\d+$/.test(said) ? findProcess(Number(said)) : undefined;
  if (holder) return { pid: holder.pid, started: holder.started };
  throw new Error(`cannot set up the container: ${said || 'its first process ended at once'}`);
}
