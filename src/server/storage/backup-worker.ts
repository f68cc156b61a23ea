/** A backup is read, compressed and written on a thread of its own. */
import { must } from '../../model/errors.ts';
import { serve } from '../workers.ts';
import { writeBackup } from './backup-file.ts';
import { type Location, storageAt } from './storage.ts';

const service = {
  backUp: (location: Location, path: string, takenAtMs: number) =>
    storageAt(location).withSnapshot((snapshot) =>
      writeBackup(path, { ...must(snapshot, 'the stored state'), takenAtMs }),
    ),
};

export type BackupService = typeof service;

serve(service);
