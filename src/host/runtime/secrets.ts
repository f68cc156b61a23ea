/**
 * A task's secrets on its host. They wait in a directory in memory, apart from the agent's data, so
 * that a later agent can start the task's processes again and no value reaches a disk.
 */
import { isUtf8 } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import {
  accessSync,
  chmodSync,
  chownSync,
  constants,
  mkdirSync,
  readFileSync,
  statfsSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import type { HostSpec } from '../../model/job.ts';
import type { SecretValues } from '../../model/secrets.ts';
import { shortHash } from './files.ts';
import type { Account } from './users.ts';

export const DEFAULT_SECRETS_DIR = '/dev/shm';
/** The magic numbers of tmpfs and ramfs. */
const IN_MEMORY = [0x01021994, 0x858458f6];

/** False too if it is no directory that this user can write. */
export function isInMemory(dir: string): boolean {
  try {
    accessSync(`${dir}/.`, constants.W_OK);
    return IN_MEMORY.includes(statfsSync(dir).type);
  } catch {
    return false;
  }
}

const variablesIn = (dir: string): string => join(dir, 'variables.json');

/** The part that the task is shown. */
export const secretFilesIn = (dir: string): string => join(dir, 'files');

/** Lets a task's secrets be found by its directory, once that is gone. */
export const secretsPrefixOf = (root: string): string => `boreal-secrets-${shortHash(root)}`;

/** Others may write in `parent`, so the name cannot be guessed. */
export function newSecretsDir(parent: string, root: string): string {
  return join(parent, secretsPrefixOf(root) + randomBytes(12).toString('hex'));
}

/** What a task prints may hold its secrets, and a status is stored and shown. So none quotes it. */
export function mayQuoteOutput({ secrets }: HostSpec): boolean {
  return !secrets?.length;
}

/** Its errors name a secret, and never show it. */
export function storeSecrets(
  dir: string,
  { role, secrets = [] }: HostSpec,
  values: SecretValues,
  user: Account | undefined,
): void {
  for (const [path, mode] of [
    [dir, user ? 0o711 : 0o700],
    [secretFilesIn(dir), 0o755],
  ] as const) {
    mkdirSync(path, { mode: 0o700 });
    chmodSync(path, mode);
  }
  const given = new Map(values);
  const variables: [string, string][] = [];
  for (const { name, env, file } of secrets) {
    const base64 = given.get(name);
    if (base64 === undefined) {
      throw new Error(`its secret is missing or damaged; run "boreal secret set ${role}/${name}"`);
    }
    const value = Buffer.from(base64, 'base64');
    if (env !== undefined) {
      if (value.includes(0) || !isUtf8(value)) {
        throw new Error(`the secret ${name} is not text, so it cannot be a variable; use file`);
      }
      variables.push([env, value.toString()]);
    }
    if (file !== undefined) {
      const path = join(secretFilesIn(dir), file);
      writeFileSync(path, value, { mode: 0o400 });
      if (user) chownSync(path, user.uid, user.gid);
    }
  }
  writeFileSync(variablesIn(dir), JSON.stringify(Object.fromEntries(variables)), { mode: 0o600 });
}

export function secretVariables(dir: string): Record<string, string> {
  try {
    const variables = JSON.parse(readFileSync(variablesIn(dir), 'utf8')) as Record<string, string>;
    return { ...variables, BOREAL_SECRETS: secretFilesIn(dir) };
  } catch {
    // The parser's own error would quote the file.
    throw new Error(`something has removed its secrets from ${dir}`);
  }
}
