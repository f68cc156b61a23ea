import { jobKeyOf } from '../../model/job.ts';
import * as rest from '../../protocol/rest.ts';
import * as jobs from '../operations/jobs.ts';
import { headers, jobAt, jobBody, jobList, jobsIn, rangesIn, versionIn } from './job-request.ts';
import { JOB, ofJob } from './params.ts';
import { type App, answers, CONTENT, type GetContext, READ, ROLE } from './route.ts';

export function addJobRoutes(app: App, context: GetContext): void {
  const change = { params: ofJob, headers, response: answers(rest.jobStatus) };
  const choice = rest.instanceChoice.nullish();

  app.get(
    '/v1/jobs',
    {
      config: READ,
      schema: { summary: 'List jobs', querystring: rest.jobQuery, response: answers(rest.jobPage) },
    },
    ({ caller, query }) => jobs.listJobs(context(caller), query),
  );
  app.post(
    '/v1/jobs',
    {
      config: ROLE,
      schema: {
        summary: 'Create or change several jobs, all or none',
        querystring: rest.canary,
        body: jobList,
        response: answers(rest.appliedList),
      },
    },
    async ({ caller, body, query }) => {
      const specs = await jobsIn(context(caller), body.jobs);
      return { jobs: await jobs.putJobs(context(caller), specs, rangesIn(query.only)) };
    },
  );
  app.post(
    '/v1/plan',
    {
      config: READ,
      schema: {
        summary: 'Say what these jobs would change, and change nothing',
        querystring: rest.canary,
        body: jobList,
        response: answers(rest.plan),
      },
    },
    async ({ caller, body, query }) => {
      const specs = await jobsIn(context(caller), body.jobs);
      return jobs.plan(context(caller), specs, rangesIn(query.only));
    },
  );
  app.put(
    JOB,
    {
      config: ROLE,
      schema: {
        summary: 'Create or change a job',
        params: ofJob,
        headers,
        querystring: rest.canary,
        // The URL gives the fields that are otherwise required.
        body: jobBody.meta({ ...jobBody.meta(), required: [] }),
        response: answers(rest.applied),
      },
    },
    async (request, reply) => {
      const spec = jobAt(request.params, request.body);
      const applied = await jobs.putJob(context(request.caller), spec, {
        expectedVersion: versionIn(request.headers),
        only: rangesIn(request.query.only),
      });
      reply.header('etag', `"${applied.version}"`);
      return applied;
    },
  );
  app.get(
    JOB,
    {
      config: CONTENT,
      schema: {
        summary: 'Read a job, as a JSON job file would give it',
        params: ofJob,
        response: answers(jobBody),
      },
    },
    async (request, reply) => {
      const found = await jobs.getJob(context(request.caller), jobKeyOf(request.params));
      reply.header('etag', `"${found.version}"`);
      return found.job;
    },
  );
  app.delete(
    JOB,
    {
      config: ROLE,
      schema: {
        summary: 'Stop a job and then forget it',
        params: ofJob,
        headers,
        response: { 202: rest.jobStatus, '4xx': rest.problem },
      },
    },
    async (request, reply) => {
      const name = jobKeyOf(request.params);
      const status = await jobs.changeJob(
        context(request.caller),
        name,
        versionIn(request.headers),
        { verb: 'delete' },
      );
      return reply.code(202).send(status);
    },
  );
  for (const [verb, summary] of [
    ['stop', 'Stop instances and keep the job'],
    ['restart', 'Give instances new tasks'],
  ] as const) {
    app.post(
      `${JOB}/${verb}`,
      { config: ROLE, schema: { summary, ...change, body: choice } },
      (request) =>
        jobs.changeJob(
          context(request.caller),
          jobKeyOf(request.params),
          versionIn(request.headers),
          { verb, instances: rangesIn(request.body?.instances) },
        ),
    );
  }
  app.post(
    `${JOB}/scale`,
    {
      config: ROLE,
      schema: { summary: 'Change the number of instances', ...change, body: rest.scaleRequest },
    },
    (request) =>
      jobs.changeJob(
        context(request.caller),
        jobKeyOf(request.params),
        versionIn(request.headers),
        { verb: 'scale', count: request.body.instances },
      ),
  );
  app.get(
    `${JOB}/status`,
    {
      config: READ,
      schema: {
        summary: "Count a job's instances by state",
        params: ofJob,
        response: answers(rest.jobStatus),
      },
    },
    (request) => jobs.getJobStatus(context(request.caller), jobKeyOf(request.params)),
  );
  app.get(
    `${JOB}/instances`,
    {
      config: READ,
      schema: {
        summary: 'List instances with their latest tasks',
        params: ofJob,
        querystring: rest.instanceQuery,
        response: answers(rest.instancePage),
      },
    },
    (request) =>
      jobs.listInstances(context(request.caller), jobKeyOf(request.params), request.query),
  );
  app.get(
    `${JOB}/why`,
    {
      config: READ,
      schema: {
        summary: "Say why a job's tasks are waiting",
        params: ofJob,
        response: answers(rest.why),
      },
    },
    (request) => jobs.why(context(request.caller), jobKeyOf(request.params)),
  );
}
