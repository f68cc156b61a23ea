import type { summaryRoutes } from '../../../protocol/routes/summaries.ts';
import { getQueue } from '../../operations/queue.ts';
import { getOverview, getRackMap } from '../../operations/summaries/hosts.ts';
import * as jobs from '../../operations/summaries/jobs.ts';
import { searchHosts, searchJobs, searchUpdates } from '../../operations/summaries/search.ts';
import type { GetContext, Handlers } from '../route.ts';

export function summaryHandlers(context: GetContext): Handlers<typeof summaryRoutes> {
  return {
    'GET /v1/overview': ({ caller }) => getOverview(context(caller)),
    'GET /v1/racks': ({ caller, query }) => getRackMap(context(caller), query.resource),
    'GET /v1/pending': ({ caller, query }) => jobs.getPendingWork(context(caller), query.limit),
    'GET /v1/queue': ({ caller, query }) => getQueue(context(caller), query),
    'GET /v1/jobs/:job/outline': ({ caller, params }) =>
      jobs.getJobOutline(context(caller), params.job),
    'GET /v1/jobs/:job/grid': ({ caller, params }) =>
      jobs.getInstanceGrid(context(caller), params.job),
    'GET /v1/jobs/:job/sla': ({ caller, params }) => jobs.getSlaStatus(context(caller), params.job),
    'GET /v1/tasks/:id/details': ({ caller, params }) =>
      jobs.getTaskDetails(context(caller), params.id),
    'GET /v1/search/jobs': ({ caller, query }) => searchJobs(context(caller), query),
    'GET /v1/search/hosts': ({ caller, query }) => searchHosts(context(caller), query),
    'GET /v1/search/updates': ({ caller, query }) => searchUpdates(context(caller), query),
  };
}
