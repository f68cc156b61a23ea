import { z } from 'zod';
import * as bodies from '../../protocol/backups.ts';
import * as backups from '../operations/backups.ts';
import { ADMIN, type App, answers, type GetContext } from './route.ts';
import { sendStream } from './stream-reply.ts';

export function addBackupRoutes(
  app: App,
  context: GetContext,
  backupStore: bodies.BackupStore,
): void {
  app.post(
    '/v1/backups',
    { config: ADMIN, schema: { summary: 'Take a backup now', response: answers(bodies.backup) } },
    ({ caller }) => backups.createBackup(context(caller), backupStore),
  );
  app.get(
    '/v1/backups',
    {
      config: ADMIN,
      schema: {
        summary: "List the leader's backups, newest first",
        response: answers(bodies.backupList),
      },
    },
    ({ caller }) => backups.listBackups(context(caller), backupStore),
  );
  app.get(
    '/v1/backups/:name',
    {
      config: ADMIN,
      exposeHeadRoute: false,
      schema: { summary: 'Download a backup', params: z.object({ name: z.string() }) },
    },
    async ({ caller, params }, reply) =>
      sendStream(
        reply,
        await backups.readBackup(context(caller), backupStore, params.name),
        'application/gzip',
      ),
  );
  app.get(
    '/v1/restore',
    {
      config: ADMIN,
      schema: {
        summary: 'List the running tasks that a restored backup does not know',
        response: answers(bodies.restoreState),
      },
    },
    ({ caller }) => backups.getRestore(context(caller)),
  );
  app.post(
    '/v1/restore/settle',
    {
      config: ADMIN,
      schema: {
        summary: 'Keep or stop those tasks, and let placement go on',
        body: bodies.settleRequest,
        response: answers(bodies.restoreState),
      },
    },
    ({ caller, body }) => backups.settleRestore(context(caller), body.unknownTasks),
  );
}
