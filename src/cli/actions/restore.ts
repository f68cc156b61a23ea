/** A restore works on the database itself, because it is needed most when no server can start. */
import { existsSync, lchownSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { databaseUrl } from '../../server/open-storage.ts';
import { previewRestore, restore } from '../../server/storage/restore.ts';
import { storageAt } from '../../server/storage/storage.ts';
import { type Output, show, tell } from '../output.ts';
import { previewView, restoredView } from '../views/backups.ts';
import { parseFlag } from './flags.ts';

interface RestoreFlags extends Output {
  readonly dataDir: string;
  readonly database?: string;
  readonly yes?: boolean;
}

/**
 * When run as root, gives the files to the data directory's owner, or the server could not open
 * them.
 */
function handBack(dataDir: string): void {
  if (process.getuid?.() !== 0 || !existsSync(dataDir)) return;
  const { uid, gid } = statSync(dataDir);
  const made = readdirSync(dataDir).filter((name) =>
    /^(boreal\.db|server\.lock$|backups$)/.test(name),
  );
  for (const name of made) lchownSync(join(dataDir, name), uid, gid);
}

export async function restoreBackup(file: string, flags: RestoreFlags): Promise<void> {
  const { dataDir, yes: restored = false } = flags;
  const url = parseFlag('--database', databaseUrl.optional(), flags.database);
  const storage = storageAt({ dataDir, url });
  const options = { former: url ? storageAt({ dataDir, url: undefined }) : undefined };
  const preview = await previewRestore(file, storage, options);
  tell(flags, preview, previewView);
  const saved = restored
    ? await restore(file, storage, join(dataDir, 'backups'), options).finally(() =>
        handBack(dataDir),
      )
    : undefined;
  show(flags, { ...preview, restored, saved }, restoredView);
}
