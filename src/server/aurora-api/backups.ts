/** The methods for backups and staged recovery. */

import type { MethodName, Wire } from '../../aurora/thrift/types.ts';
import type { BackupStore } from '../../protocol/backups.ts';
import { createBackup, listBackups } from '../operations/backups.ts';
import type { Context } from '../operations/context.ts';
import type { Recovery } from '../operations/recovery.ts';
import { given, type Handlers } from './call.ts';
import { findTasks, type TaskSource } from './task-query.ts';
import { taskViewer, viewedBy } from './views.ts';

export type BackupMethod = Extract<MethodName, `${string}${'Backup' | 'Recovery'}${string}`>;

export interface WithBackups extends Context {
  readonly backups: BackupStore;
  readonly recovery: Recovery;
}

const stagedFor = (context: WithBackups): TaskSource => ({
  ...context.recovery.staged(context),
  clock: context.cluster.clock,
});

const unpaged = (query: Wire<'TaskQuery'> | undefined): Wire<'TaskQuery'> => ({
  ...given(query, 'query'),
  offset: 0,
  limit: 0,
});

export const BACKUPS: Handlers<BackupMethod, WithBackups> = {
  async performBackup(context) {
    await createBackup(context, context.backups);
  },

  async listBackups(context) {
    const { backups } = await listBackups(context, context.backups);
    return { result: { listBackupsResult: { backups: backups.map(({ name }) => name) } } };
  },

  stageRecovery: (context, { backupId }) =>
    context.recovery.stage(context, given(backupId, 'backupId')),

  async queryRecovery(context, { query }) {
    const staged = stagedFor(context);
    const view = taskViewer({ ...viewedBy(context), indexes: staged.indexes }, 'with');
    return {
      result: { queryRecoveryResult: { tasks: await findTasks(staged, unpaged(query), view) } },
    };
  },

  async deleteRecoveryTasks(context, { query }) {
    const { recovery } = context;
    recovery.drop(context, await findTasks(stagedFor(context), unpaged(query), (task) => task));
  },

  async commitRecovery(context) {
    await context.recovery.commit(context);
    return {
      message:
        'Restored. "boreal backup settle" lists the running tasks that the backup does not know.',
    };
  },

  unloadRecovery: (context) => context.recovery.unload(context),
};
