import { chmodSync, existsSync, mkdirSync, statSync } from 'node:fs';
import { dirname } from 'node:path';

const GROUP_AND_OTHERS = 0o077;
const OTHERS_WRITE = 0o002;
const STICKY = 0o1000;

/** With its parents. Node's own recursive mkdir never returns for a path beneath /proc. */
export function makeDirectory(path: string, mode = 0o700): void {
  if (!existsSync(dirname(path))) makeDirectory(dirname(path), mode);
  try {
    mkdirSync(path, { mode });
  } catch (error) {
    if (!existsSync(path) || !statSync(path).isDirectory()) throw error;
  }
}

/**
 * An existing directory may hold other things too, so others may still read it. But they must not
 * be able to replace the files in it.
 */
export function makeDataDirectory(path: string, mode?: number): void {
  makeDirectory(path, mode);
  if (!(statSync(path).mode & STICKY)) withdraw(path, OTHERS_WRITE);
}

/** Makes a file, if it exists, accessible to its owner only. */
export function makePrivate(path: string): void {
  withdraw(path, GROUP_AND_OTHERS);
}

function withdraw(path: string, permissions: number): void {
  const { mode = 0 } = statSync(path, { throwIfNoEntry: false }) ?? {};
  try {
    if (mode & permissions) chmodSync(path, mode & ~permissions);
  } catch (error) {
    // Someone else provides it, as with a mounted secret, and has chosen who may read it.
    if (!['EPERM', 'EROFS'].includes((error as NodeJS.ErrnoException).code!)) throw error;
  }
}
