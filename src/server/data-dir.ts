import { randomBytes } from 'node:crypto';
import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  fsyncSync,
  openSync,
  readFileSync,
  renameSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { makeDataDirectory, makePrivate } from '../files/directories.ts';
import { messageOf, Refusal } from '../model/errors.ts';
import { textOf } from '../model/text.ts';

const MIN_TOKEN_LENGTH = 16;

/** An operator may have put these there, or left them, with any mode. */
const COPIED_IN = ['admin.token', 'agent.token', 'secrets.key', 'ca.key', 'boreal.db'];

const CAUSES: Readonly<Record<string, string>> = {
  EACCES: 'permission denied',
  EEXIST: 'it is a file',
  ENOTDIR: 'part of the path is a file',
  ENOSPC: 'the disk is full',
  EROFS: 'the file system is read-only',
};

function writing<T>(dataDir: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    const cause = CAUSES[(error as NodeJS.ErrnoException).code ?? ''] ?? messageOf(error);
    throw new Refusal(
      'unavailable',
      `Cannot write to the data directory ${dataDir} (${cause}); choose another --data-dir.`,
    );
  }
}

export function prepareDataDir(dataDir: string): void {
  writing(dataDir, () => {
    makeDataDirectory(dataDir);
    accessSync(dataDir, constants.R_OK | constants.W_OK | constants.X_OK);
    for (const name of COPIED_IN) makePrivate(join(dataDir, name));
  });
}

/** Reads a file of the data directory, after making it, for its owner alone, if there is none. */
export function writeOnce(path: string, make: () => string): string {
  return writing(dirname(path), () => {
    if (!existsSync(path)) {
      // Renamed into place, so that a crash cannot leave half of it.
      writeFileSync(`${path}.new`, make(), { mode: 0o600, flush: true });
      renameSync(`${path}.new`, path);
      const directory = openSync(dirname(path), 'r');
      fsyncSync(directory);
      closeSync(directory);
    }
    return textOf(readFileSync(path));
  });
}

export interface TokenFile {
  readonly path: string;
  readonly token: string;
}

/** Reads a token, after making it up if this is the first start. */
export function tokenFile(dataDir: string, name: 'admin' | 'agent'): TokenFile {
  const path = join(dataDir, `${name}.token`);
  const token = writeOnce(path, () => `${randomBytes(32).toString('base64url')}\n`).trim();
  if (token.length >= MIN_TOKEN_LENGTH && /^[\x21-\x7e]+$/.test(token)) return { path, token };
  throw new Refusal(
    'invalid',
    `${path} must hold one word of at least ${MIN_TOKEN_LENGTH} characters; delete it to get a new token.`,
  );
}
