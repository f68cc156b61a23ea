/** A running `boreal dev` leaves its address and token where only its own user can read them. */
import { mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { z } from 'zod';

const devRecord = z.object({
  version: z.literal(1),
  url: z.url(),
  token: z.string(),
  pid: z.int().positive(),
});
export type DevRecord = z.infer<typeof devRecord>;

export function userStateDirectory(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'boreal');
}

export function devRecordPath(): string {
  return process.env.BOREAL_DEV_FILE || join(userStateDirectory(), 'dev.json');
}

export function writeDevRecord(url: string, token: string): void {
  const path = devRecordPath();
  const record: DevRecord = { version: 1, url, token, pid: process.pid };
  const draft = `${path}.${process.pid}`;
  mkdirSync(dirname(path), { recursive: true });
  rmSync(draft, { force: true });
  writeFileSync(draft, JSON.stringify(record), { mode: 0o600, flag: 'wx' });
  renameSync(draft, path);
}

/**
 * Undefined if the process that wrote it is gone, since anything may be listening on its port now.
 */
export function readDevRecord(): DevRecord | undefined {
  try {
    const path = devRecordPath();
    if (process.getuid && statSync(path).uid !== process.getuid()) return undefined;
    const record = devRecord.parse(JSON.parse(readFileSync(path, 'utf8')));
    process.kill(record.pid, 0);
    return record;
  } catch {
    return undefined;
  }
}

/** Leaves alone a record that a later `boreal dev` wrote. */
export function removeDevRecord(): void {
  if (readDevRecord()?.pid === process.pid) rmSync(devRecordPath(), { force: true });
}
