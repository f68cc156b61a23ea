/** Updates, and the versions of a job that they move between. */
import { z } from 'zod';
import { jobKeyOf } from '../../model/job.ts';
import * as changes from '../../protocol/changes.ts';
import * as rest from '../../protocol/rest.ts';
import { revert } from '../operations/jobs.ts';
import * as updates from '../operations/updates.ts';
import { headers, jobBody, versionIn } from './job-request.ts';
import { JOB, ofJob } from './params.ts';
import { type App, answers, CONTENT, type GetContext, READ, ROLE } from './route.ts';

const number = z.coerce.number('must be a number').int('must be a whole number').min(1);
const ofUpdate = z.object({ id: number });

const ACTION_SUMMARIES: Record<changes.UpdateAction, string> = {
  pause: 'Touch no more instances until resumed',
  resume: 'Go on with a paused update',
  abort: 'End an update, and leave each instance as it is',
  rollback: 'Undo an update that is under way',
  pulse: 'Let an update that waits for pulses go on',
};

export function addUpdateRoutes(app: App, context: GetContext): void {
  const response = answers(changes.update);
  app.get(
    '/v1/updates',
    {
      config: READ,
      schema: {
        summary: 'List updates, oldest first',
        querystring: changes.updateQuery,
        response: answers(changes.updatePage),
      },
    },
    ({ caller, query }) => updates.listUpdates(context(caller), query),
  );
  app.get(
    '/v1/updates/:id',
    {
      config: READ,
      schema: { summary: 'Read an update and what it waits for', params: ofUpdate, response },
    },
    (request) => updates.getUpdate(context(request.caller), request.params.id),
  );
  for (const action of changes.UPDATE_ACTIONS) {
    const body = changes.updateActionRequest.nullish();
    app.post(
      `/v1/updates/:id/${action}`,
      {
        config: ROLE,
        schema: { summary: ACTION_SUMMARIES[action], params: ofUpdate, body, response },
      },
      (request) =>
        updates.actOnUpdate(
          context(request.caller),
          request.params.id,
          action,
          request.body?.message,
        ),
    );
  }
}

export function addVersionRoutes(app: App, context: GetContext): void {
  app.get(
    `${JOB}/versions`,
    {
      config: READ,
      schema: {
        summary: 'List the definitions that a job has had',
        params: ofJob,
        response: answers(changes.versionList),
      },
    },
    (request) => updates.listVersions(context(request.caller), jobKeyOf(request.params)),
  );
  app.get(
    `${JOB}/versions/:version`,
    {
      config: CONTENT,
      schema: {
        summary: 'Read a job as it was at a version',
        params: ofJob.extend({ version: number }),
        response: answers(jobBody),
      },
    },
    (request) =>
      updates.getVersion(context(request.caller), jobKeyOf(request.params), request.params.version),
  );
  app.post(
    `${JOB}/revert`,
    {
      config: ROLE,
      schema: {
        summary: 'Change a job to what it was at a version',
        params: ofJob,
        headers,
        body: changes.revertRequest,
        response: answers(rest.applied),
      },
    },
    (request) =>
      revert(
        context(request.caller),
        jobKeyOf(request.params),
        request.body.version,
        versionIn(request.headers),
      ),
  );
}
