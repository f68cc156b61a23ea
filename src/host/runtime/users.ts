/** Which Unix user a task runs as. */
import { execFile } from 'node:child_process';
import { userInfo } from 'node:os';
import { promisify } from 'node:util';
import { MINUTE, SECOND } from '../../model/clock.ts';
import { TOOLS_ENV } from './tools.ts';

const LOOKUP_TIMEOUT_MS = 10 * SECOND;
const REMEMBER_MS = MINUTE;
/** The exit code of `getent` for a name that it does not know. */
const NOT_FOUND = 2;

/** For a launch that brings no user id. */
const NOBODY = 'nobody';

export interface Account {
  readonly name: string;
  readonly uid: number;
  readonly gid: number;
  /** It is a role's own id, which the host's list of users does not have. */
  readonly unlisted?: boolean;
}

/** How a root agent keeps tenants apart. */
export interface UserPolicy {
  /** For all roles that have no user of their name, in place of an id for each. */
  readonly sharedUser?: string;
  readonly rootRoles: readonly string[];
  /** Whether tasks can be given their own /etc/passwd. */
  readonly canMount: boolean;
  /** Whether they can be given a /proc without other users' processes. */
  readonly canHideProcesses: boolean;
}

/** `uid` is the role's own, from the server. Undefined for the agent's own user. */
export async function accountFor(
  role: string,
  uid: number | undefined,
  { rootRoles, sharedUser }: UserPolicy,
): Promise<Account | undefined> {
  if (rootRoles.includes(role)) return undefined;
  const account =
    (await findAccount(role)) ??
    (sharedUser === undefined && uid !== undefined
      ? unlistedAccount(role, uid)
      : await findAccount(sharedUser ?? NOBODY));
  if (!account) throw new Error(`the host has no user named ${role} or ${sharedUser ?? NOBODY}`);
  if (account.uid !== 0) return account;
  throw new Error(`the role ${role} would run as root, which needs --allow-root on the agent`);
}

export function unlistedAccount(role: string, uid: number): Account {
  // Programs take a name of digits for an id, and one that begins with a dash for a flag.
  const name = /^(\d+$|-)/.test(role) ? `_${role}` : role;
  return { name, uid, gid: uid, unlisted: true };
}

const remembered = new Map<string, Promise<Account | undefined>>();

export function findAccount(name: string): Promise<Account | undefined> {
  let account = remembered.get(name);
  if (!account) {
    account = lookUp(name);
    remembered.set(name, account);
    const forget = (): boolean => remembered.delete(name);
    account.then(() => setTimeout(forget, REMEMBER_MS).unref(), forget);
  }
  return account;
}

/** Through `getent`, which also knows the users of a directory service. */
async function lookUp(wanted: string): Promise<Account | undefined> {
  const options = { env: TOOLS_ENV, timeout: LOOKUP_TIMEOUT_MS };
  try {
    const { stdout } = await promisify(execFile)('getent', ['--', 'passwd', wanted], options);
    const [name, , uid, gid] = stdout.split(':');
    // It takes a name of digits for a uid.
    return name === wanted ? { name, uid: Number(uid), gid: Number(gid) } : undefined;
  } catch (error) {
    if ((error as { code?: unknown }).code === NOT_FOUND) return undefined;
    throw new Error(`getent could not look up the user ${wanted}`, { cause: error });
  }
}

/** Runs the arguments that follow as this user, who cannot then gain more through `sudo`. */
export function becoming({ uid, gid, unlisted }: Account): string[] {
  const groups = unlisted ? '--clear-groups' : '--init-groups';
  return ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, groups, '--no-new-privs', '--'];
}

let ownName: string | undefined;

export function ownUserName(): string {
  try {
    ownName ??= userInfo().username;
  } catch {
    // In a container, a user may have only a number.
    ownName = String(process.getuid?.());
  }
  return ownName;
}
