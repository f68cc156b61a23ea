import { PassThrough } from 'node:stream';
import { messageOf, Refusal } from '../../model/errors.ts';
import type { Log } from '../../model/log.ts';
import { jsonLine } from '../../protocol/inspection.ts';
import * as bodies from '../../protocol/simulation.ts';
import { tenantOf } from '../operations/access/caller.ts';
import { contentShownTo } from '../operations/access/grants.ts';
import { redact } from '../operations/access/redaction.ts';
import {
  checkQuestion,
  type Following,
  liveSubject,
  type Simulator,
} from '../operations/simulation.ts';
import { described } from './job-request.ts';
import { type App, answers, type GetContext, READ_STREAM } from './route.ts';
import { questionIn } from './simulation-request.ts';
import { sendStream, whenGone } from './stream-reply.ts';

type Run = (onProgress?: Following['onProgress']) => Promise<bodies.Prediction>;

/** The status has been sent by the time that anything fails, so a failure is a line too. */
function linesOf(run: Run, log: Log): AsyncIterable<Uint8Array> {
  const lines = new PassThrough();
  const last = (line: bodies.SimulationLine): void => void lines.end(jsonLine(line));
  run((progress) => lines.writableNeedDrain || lines.write(jsonLine({ progress }))).then(
    (prediction) => last({ prediction }),
    (error: unknown) => {
      if (error instanceof Refusal)
        return last({ refusal: { code: error.code, message: error.message } });
      log.error({ cause: messageOf(error) }, 'A simulation failed');
      const message = "This is a bug in Boreal; the server's log has the details.";
      last({ refusal: { code: 'unavailable', message } });
    },
  );
  return lines;
}

export function addSimulationRoutes(
  app: App,
  context: GetContext,
  simulator: Simulator,
  log: Log,
): void {
  app.post(
    '/v1/simulate',
    {
      config: READ_STREAM,
      schema: {
        summary: 'Predict what changes would do, on a copy of the cluster',
        querystring: bodies.simulationQuery,
        body: described(bodies.question),
        response: answers(bodies.prediction),
      },
    },
    async ({ caller, query, body }, reply) => {
      const shows = contentShownTo(context(caller));
      const asked = await questionIn(context(caller), body);
      checkQuestion(context(caller), asked);
      const [tenant, signal] = [tenantOf(caller), whenGone(reply)];
      const run: Run = (onProgress) =>
        simulator.run(() => liveSubject(context(caller)), asked, { tenant, signal, onProgress });
      if (!query.progress) return run();
      const runRedacted: Run = async (onProgress) => redact(await run(onProgress), shows);
      await sendStream(reply, linesOf(runRedacted, log), 'application/x-ndjson');
      return reply;
    },
  );
}
