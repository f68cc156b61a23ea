import { z } from 'zod';
import * as bodies from '../../protocol/inspection.ts';
import { Execs } from '../operations/execs.ts';
import { listFiles, listProcesses, usageOfTasks } from '../operations/inspection.ts';
import { reachTask } from '../operations/tasks.ts';
import { ofTask } from './params.ts';
import { type App, answers, type GetContext, READ, ROLE } from './route.ts';
import { sendStream, whenGone } from './stream-reply.ts';

const JSON_LINES = 'application/x-ndjson';

export function addInspectionRoutes(app: App, context: GetContext): void {
  const execs = new Execs();
  app.get(
    '/v1/tasks/:id/files',
    {
      config: ROLE,
      schema: {
        summary: "List a directory of a task's sandbox",
        params: ofTask,
        querystring: bodies.listingQuery,
        response: answers(bodies.listing),
      },
    },
    (request) => listFiles(context(request.caller), request.params.id, request.query),
  );
  app.get(
    '/v1/tasks/:id/processes',
    {
      config: ROLE,
      schema: {
        summary: "Say what each of a task's processes is doing",
        params: ofTask,
        response: answers(bodies.processList),
      },
    },
    (request) => listProcesses(context(request.caller), request.params.id),
  );
  app.get(
    '/v1/tasks/:id/file',
    {
      config: ROLE,
      schema: {
        summary: "Read a file of a task's sandbox",
        params: ofTask,
        querystring: bodies.fileQuery,
      },
    },
    async ({ caller, params: { id }, query }, reply) =>
      sendStream(reply, await reachTask(context(caller), { kind: 'file', taskId: id, ...query })),
  );
  app.post(
    '/v1/tasks/:id/exec',
    {
      config: ROLE,
      schema: {
        summary: 'Run a command in a task',
        description: 'Answers with one event a line. Hanging up kills the command.',
        params: ofTask,
        body: bodies.execRequest,
        response: { 200: { content: { [JSON_LINES]: { schema: bodies.execEvent } } } },
      },
    },
    async ({ caller, params: { id }, body }, reply) => {
      await sendStream(
        reply,
        await execs.start(context(caller), id, body, whenGone(reply)),
        JSON_LINES,
      );
    },
  );
  app.post(
    '/v1/tasks/:id/exec/:exec/stdin',
    {
      config: { ...ROLE, takesKey: false },
      schema: {
        summary: 'Send input to a command',
        description: 'Answers 204 once the command has taken it. Send the next only then.',
        params: ofTask.extend({ exec: z.string().describe('From the started event.') }),
        body: bodies.execInput,
      },
    },
    async ({ caller, params: { id, exec }, body }, reply) => {
      await execs.send(context(caller), id, exec, body);
      return reply.code(204).send();
    },
  );
  app.post(
    '/v1/usage',
    {
      config: READ,
      schema: {
        summary: 'Ask hosts what tasks use now',
        description: 'Changes nothing. Asks at most 100 hosts, and waits at most a second.',
        body: bodies.usageRequest,
        response: answers(bodies.usageList),
      },
    },
    ({ caller, body }) => usageOfTasks(context(caller), body.tasks),
  );
}
