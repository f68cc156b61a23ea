import { PassThrough } from 'node:stream';
import { messageOf, Refusal } from '../../../model/errors.ts';
import type { Log } from '../../../model/log.ts';
import { jsonLine } from '../../../protocol/inspection.ts';
import type { simulationRoutes } from '../../../protocol/routes/simulation.ts';
import type { Prediction, SimulationLine } from '../../../protocol/simulation.ts';
import { tenantOf } from '../../operations/access/caller.ts';
import { contentShownTo } from '../../operations/access/grants.ts';
import { redact } from '../../operations/access/redaction.ts';
import {
  checkQuestion,
  type Following,
  liveSubject,
  type Simulator,
} from '../../operations/simulation.ts';
import type { GetContext, Handlers } from '../route.ts';
import { questionIn } from '../simulation-request.ts';
import { JSON_LINES, sendStream, whenGone } from '../stream-reply.ts';

type Run = (onProgress?: Following['onProgress']) => Promise<Prediction>;

/** The status has been sent by the time that anything fails, so a failure is a line too. */
function linesOf(run: Run, log: Log): AsyncIterable<Uint8Array> {
  const lines = new PassThrough();
  const last = (line: SimulationLine): void => void lines.end(jsonLine(line));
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

export function simulationHandlers(
  context: GetContext,
  simulator: Simulator,
  log: Log,
): Handlers<typeof simulationRoutes> {
  return {
    'POST /v1/simulate': async ({ caller, query, body }, reply) => {
      const shows = contentShownTo(context(caller));
      const asked = await questionIn(context(caller), body);
      checkQuestion(context(caller), asked);
      const [tenant, signal] = [tenantOf(caller), whenGone(reply)];
      const run: Run = (onProgress) =>
        simulator.run(() => liveSubject(context(caller)), asked, { tenant, signal, onProgress });
      if (!query.progress) return run();
      const runRedacted: Run = async (onProgress) => redact(await run(onProgress), shows);
      return sendStream(reply, linesOf(runRedacted, log), JSON_LINES);
    },
  };
}
