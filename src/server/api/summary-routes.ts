/** Summaries and searches. However large the cluster, their answers are small. */
import { jobKeyOf } from '../../model/job.ts';
import * as bodies from '../../protocol/summaries.ts';
import { getOverview, getRackMap } from '../operations/summaries/hosts.ts';
import * as jobs from '../operations/summaries/jobs.ts';
import { searchHosts, searchJobs, searchUpdates } from '../operations/summaries/search.ts';
import { JOB, ofJob, ofTask } from './params.ts';
import { type App, answers, type GetContext, READ } from './route.ts';

export function addSummaryRoutes(app: App, context: GetContext): void {
  app.get(
    '/v1/overview',
    {
      config: READ,
      schema: {
        summary: 'Sum up capacity and its use by tier',
        response: answers(bodies.overview),
      },
    },
    ({ caller }) => getOverview(context(caller)),
  );
  app.get(
    '/v1/racks',
    {
      config: READ,
      schema: {
        summary: 'Map hosts by rack, with their use and condition',
        querystring: bodies.rackQuery,
        response: answers(bodies.rackMap),
      },
    },
    ({ caller, query }) => getRackMap(context(caller), query.resource),
  );
  app.get(
    '/v1/pending',
    {
      config: READ,
      schema: {
        summary: 'List the jobs that have waited longest, with a reason',
        querystring: bodies.pendingQuery,
        response: answers(bodies.pendingWork),
      },
    },
    ({ caller, query }) => jobs.getPendingWork(context(caller), query.limit),
  );
  app.get(
    `${JOB}/outline`,
    {
      config: READ,
      schema: {
        summary: 'Say what each instance of a job asks for',
        params: ofJob,
        response: answers(bodies.jobOutline),
      },
    },
    ({ caller, params }) => jobs.getJobOutline(context(caller), jobKeyOf(params)),
  );
  app.get(
    `${JOB}/grid`,
    {
      config: READ,
      schema: {
        summary: "Give the states of a job's instances, as cells",
        params: ofJob,
        response: answers(bodies.instanceGrid),
      },
    },
    ({ caller, params }) => jobs.getInstanceGrid(context(caller), jobKeyOf(params)),
  );
  app.get(
    `${JOB}/sla`,
    {
      config: READ,
      schema: {
        summary: 'Compare the instances that are up with what the SLA requires',
        params: ofJob,
        response: answers(bodies.slaStatus),
      },
    },
    ({ caller, params }) => jobs.getSlaStatus(context(caller), jobKeyOf(params)),
  );
  app.get(
    '/v1/tasks/:id/details',
    {
      config: READ,
      schema: {
        summary: 'Say what a task runs, who preempted it and what replaced it',
        params: ofTask,
        response: answers(bodies.taskDetails),
      },
    },
    ({ caller, params }) => jobs.getTaskDetails(context(caller), params.id),
  );
  app.get(
    '/v1/search/jobs',
    {
      config: READ,
      schema: {
        summary: 'Search jobs, by key',
        querystring: bodies.jobSearch,
        response: answers(bodies.foundJobs),
      },
    },
    ({ caller, query }) => searchJobs(context(caller), query),
  );
  app.get(
    '/v1/search/hosts',
    {
      config: READ,
      schema: {
        summary: 'Search hosts, by name, address and attribute',
        querystring: bodies.hostSearch,
        response: answers(bodies.foundHosts),
      },
    },
    ({ caller, query }) => searchHosts(context(caller), query),
  );
  app.get(
    '/v1/search/updates',
    {
      config: READ,
      schema: {
        summary: 'Search updates, newest first',
        querystring: bodies.updateSearch,
        response: answers(bodies.foundUpdates),
      },
    },
    ({ caller, query }) => searchUpdates(context(caller), query),
  );
}
