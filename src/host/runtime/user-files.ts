/**
 * Gives a name to a user that the host does not list, for programs that look their user up. The task
 * sees its own copies of /etc/passwd and /etc/group, with a line added; the host's are never changed.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { isAlive, type ProcessId, readProc } from './processes.ts';
import { TOOLS_ENV } from './tools.ts';
import type { Account } from './users.ts';

export const USER_FILES = ['passwd', 'group'] as const;
export type UserFile = (typeof USER_FILES)[number];

const WATCH_EVERY_MS = 500;
const REMOUNTS_AT_ONCE = 4;

/** `$1` is the directory of the copies. */
const MOUNT_COPIES = USER_FILES.map((file) => `mount -n --bind "$1/${file}" /etc/${file}`).join(
  ' && ',
);
/** The C library asks the host's nscd, if there is one, and then never opens the files. */
const HIDE_NSCD =
  '{ [ ! -S /var/run/nscd/socket ] || mount -n -t tmpfs -o ro none /var/run/nscd; }';
export const MOUNT_USER_FILES = `${MOUNT_COPIES} && ${HIDE_NSCD}`;

/** Writes into `dir` a copy of `original`, with the account first unless its id is there already. */
export function writeUserFile(
  dir: string,
  file: UserFile,
  original: Buffer,
  { name, uid, gid }: Account,
  home: string,
): void {
  const usableHome = /[:\n]/.test(home) ? '/' : home;
  const [id, rest] = file === 'passwd' ? [uid, `${gid}::${usableHome}:/bin/sh`] : [gid, ''];
  const isListed = new RegExp(`^[^:\\n]*:[^:\\n]*:${id}:`, 'm').test(original.toString());
  const line = isListed ? '' : `${name}:x:${id}:${rest}\n`;
  const content = Buffer.concat([Buffer.from(line), original]);
  const path = join(dir, file);
  // Written in place, as it may be bind-mounted, and only if it differs, as it may be being read.
  if (fs.existsSync(path) && fs.readFileSync(path).equals(content)) return;
  fs.writeFileSync(path, content);
  fs.chmodSync(path, 0o644);
}

export function copyHostUserFiles(dir: string, account: Account, home: string): void {
  for (const file of USER_FILES) {
    writeUserFile(dir, file, fs.readFileSync(`/etc/${file}`), account, home);
  }
}

export interface UserFilesInUse {
  readonly dir: string;
  readonly account: Account;
  readonly home: string;
  members(): Promise<readonly ProcessId[]>;
}

const inUse = new Set<UserFilesInUse>();
const remounts = pLimit(REMOUNTS_AT_ONCE);
let isWatching = false;

/**
 * `useradd` and similar tools replace the host's files, which unmounts the copies in every
 * namespace.
 */
export function keepUserFilesMounted(files: UserFilesInUse, until: AbortSignal): void {
  inUse.add(files);
  until.addEventListener('abort', () => inUse.delete(files));
  // The files may have been replaced while no agent was running.
  refreshSoon(files);
  if (isWatching) return;
  isWatching = true;
  for (const file of USER_FILES) {
    const options = { interval: WATCH_EVERY_MS, persistent: false };
    fs.watchFile(`/etc/${file}`, options, () => inUse.forEach(refreshSoon));
  }
}

function refreshSoon(files: UserFilesInUse): void {
  // It fails if the task ends meanwhile.
  remounts(() => refresh(files)).catch(() => {});
}

async function refresh(files: UserFilesInUse): Promise<void> {
  copyHostUserFiles(files.dir, files.account, files.home);
  for (const member of await files.members()) await remount(member, files).catch(() => {});
}

async function remount(member: ProcessId, { dir, account }: UserFilesInUse): Promise<void> {
  const proc = `/proc/${member.pid}`;
  const isMounted = (file: UserFile): boolean =>
    isSameFile(`${proc}/root/etc/${file}`, join(dir, file));
  // Until it is the task's user, it may still be in the host's namespace.
  const hasBecome = readProc(member.pid, 'status').includes(`\nUid:\t${account.uid}\t`);
  if (!hasBecome || USER_FILES.every(isMounted)) return;
  const namespace = fs.openSync(`${proc}/ns/mnt`, 'r');
  try {
    // With a user namespace of its own, a task chooses what root would run there as `mount`.
    if (!isSameFile(`${proc}/ns/user`, '/proc/self/ns/user') || !isAlive(member)) return;
    const argv = ['--mount=/proc/self/fd/3', '/bin/sh', '-c', MOUNT_COPIES, 'sh', dir];
    const stdio = ['ignore', 'ignore', 'ignore', namespace] as const;
    await once(spawn('nsenter', argv, { env: TOOLS_ENV, stdio: [...stdio] }), 'exit');
  } finally {
    fs.closeSync(namespace);
  }
}

function isSameFile(first: string, second: string): boolean {
  const [a, b] = [fs.statSync(first), fs.statSync(second)];
  return a.dev === b.dev && a.ino === b.ino;
}
