import * as rest from '../../protocol/rest.ts';
import { getTask, listTasks, reachTask } from '../operations/tasks.ts';
import { ofTask } from './params.ts';
import { type App, answers, type GetContext, READ, ROLE } from './route.ts';
import { sendStream } from './stream-reply.ts';

export function addTaskRoutes(app: App, context: GetContext): void {
  app.get(
    '/v1/tasks',
    {
      config: READ,
      schema: {
        summary: 'List tasks, oldest first',
        querystring: rest.taskQuery,
        response: answers(rest.taskPage),
      },
    },
    ({ caller, query }) => listTasks(context(caller), query),
  );
  app.get(
    '/v1/tasks/:id',
    {
      config: READ,
      schema: { summary: 'Read a task', params: ofTask, response: answers(rest.task) },
    },
    (request) => getTask(context(request.caller), request.params.id),
  );
  app.get(
    '/v1/tasks/:id/logs',
    {
      config: ROLE,
      schema: {
        summary: "Stream a task's output from its host",
        params: ofTask,
        querystring: rest.logQuery,
      },
    },
    async (request, reply) => {
      const stream = await reachTask(context(request.caller), {
        kind: 'logs',
        taskId: request.params.id,
        ...request.query,
      });
      await sendStream(reply, stream);
    },
  );
}
