/** Summaries and searches. However large the cluster, their answers are small. */
import { queueQuery, queueView } from '../queue.ts';
import * as summaries from '../summaries.ts';
import type { RouteTable } from './route.ts';

export const summaryRoutes = {
  'GET /v1/overview': {
    access: 'read',
    summary: 'Sum up capacity and its use by tier',
    reply: summaries.overview,
  },
  'GET /v1/racks': {
    access: 'read',
    summary: 'Map hosts by rack, with their use and condition',
    query: summaries.rackQuery,
    reply: summaries.rackMap,
  },
  'GET /v1/pending': {
    access: 'read',
    summary: 'List the jobs that have waited longest, with a reason',
    query: summaries.pendingQuery,
    reply: summaries.pendingWork,
  },
  'GET /v1/queue': {
    access: 'read',
    summary: 'List the waiting jobs in order, with when each is expected to start',
    query: queueQuery,
    reply: queueView,
  },
  'GET /v1/jobs/:job/outline': {
    access: 'read',
    summary: 'Say what each instance of a job asks for',
    reply: summaries.jobOutline,
  },
  'GET /v1/jobs/:job/grid': {
    access: 'read',
    summary: "Give the states of a job's instances, as cells",
    reply: summaries.instanceGrid,
  },
  'GET /v1/jobs/:job/sla': {
    access: 'read',
    summary: 'Compare the instances that are up with what the SLA requires',
    reply: summaries.slaStatus,
  },
  'GET /v1/tasks/:id/details': {
    access: 'read',
    summary: 'Say what a task runs, who preempted it and what replaced it',
    reply: summaries.taskDetails,
  },
  'GET /v1/search/jobs': {
    access: 'read',
    summary: 'Search jobs, by key',
    query: summaries.jobSearch,
    reply: summaries.foundJobs,
  },
  'GET /v1/search/hosts': {
    access: 'read',
    summary: 'Search hosts, by name, address and attribute',
    query: summaries.hostSearch,
    reply: summaries.foundHosts,
  },
  'GET /v1/search/updates': {
    access: 'read',
    summary: 'Search updates, newest first',
    query: summaries.updateSearch,
    reply: summaries.foundUpdates,
  },
} satisfies RouteTable;
