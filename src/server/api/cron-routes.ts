import { jobKeyOf } from '../../model/job.ts';
import * as changes from '../../protocol/changes.ts';
import * as rest from '../../protocol/rest.ts';
import * as cron from '../operations/cron.ts';
import { JOB, ofJob } from './params.ts';
import { type App, answers, type GetContext, READ, ROLE } from './route.ts';

export function addCronRoutes(app: App, context: GetContext): void {
  app.get(
    '/v1/cron',
    {
      config: READ,
      schema: {
        summary: 'List cron jobs',
        querystring: rest.pageQuery,
        response: answers(changes.cronPage),
      },
    },
    ({ caller, query }) => cron.listCronJobs(context(caller), query),
  );
  app.get(
    `${JOB}/runs`,
    {
      config: READ,
      schema: {
        summary: "List a cron job's past and coming runs",
        params: ofJob,
        response: answers(changes.cronHistory),
      },
    },
    (request) => cron.getCronHistory(context(request.caller), jobKeyOf(request.params)),
  );
  app.post(
    `${JOB}/runs`,
    {
      config: ROLE,
      schema: { summary: 'Run a cron job now', params: ofJob, response: answers(changes.run) },
    },
    (request) => cron.startCronRun(context(request.caller), jobKeyOf(request.params)),
  );
}
