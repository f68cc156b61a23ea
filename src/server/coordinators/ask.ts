/** Asks a job's SLA coordinator, over HTTP and in Aurora's form, whether a task may be stopped. */
import { MINUTE } from '../../model/clock.ts';
import { messageOf } from '../../model/errors.ts';
import { formatDuration } from '../../model/units.ts';
import type { AskCoordinator, Question } from '../../scheduler/index.ts';

const TIMEOUT_MS = MINUTE;
const MAX_ANSWER_BYTES = 64 * 1024;

/** `stopped` ends the questions that are under way. */
export function coordinatorClient(
  cluster: string,
  stopped: AbortSignal,
  timeoutMs = TIMEOUT_MS,
): AskCoordinator {
  return (question, answer) => {
    // Not AbortSignal.timeout: held by AbortSignal.any alone, it can be collected and never fire.
    const timeout = new AbortController();
    const giveUp = (): void =>
      timeout.abort(new Error(`no answer within ${formatDuration(timeoutMs)}`));
    const timer = setTimeout(giveUp, timeoutMs);
    void ask(cluster, question, AbortSignal.any([stopped, timeout.signal]))
      .catch((error: unknown) => {
        const cause = error instanceof Error && error.cause ? error.cause : error;
        return `could not be asked (${messageOf(cause)})`;
      })
      .finally(() => clearTimeout(timer))
      .then(answer);
  };
}

async function ask(
  cluster: string,
  { url, statusKey, task, forcedInMs }: Question,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { id, config, instance, host, status } = task;
  const { role, environment, name } = config.spec;
  const key = `${cluster}/${config.job}/${instance}`;
  const target = new URL(url);
  target.searchParams.set('task', key);
  const assignedTask = {
    taskId: id,
    instanceId: instance,
    slaveHost: host,
    task: { job: { role, environment, name } },
  };
  const response = await fetch(target, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify({
      task: key,
      taskConfig: { assignedTask, status },
      forceMaintenanceCountdownMs: forcedInMs?.toString(),
    }),
    // A redirect could lead to an address that the operator has not allowed.
    redirect: 'manual',
    signal,
  });
  const text = await readBounded(response);
  if (response.status !== 200) return `answered with status ${response.status}`;
  const verdict = memberOf(text, statusKey);
  if (typeof verdict !== 'boolean')
    return `gave no JSON object in which ${statusKey} is true or false`;
  return verdict ? undefined : 'said no';
}

async function readBounded({ body }: Response): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    bytes += chunk.length;
    if (bytes > MAX_ANSWER_BYTES) throw new Error(`its answer is over ${MAX_ANSWER_BYTES} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

function memberOf(text: string, name: string): unknown {
  try {
    return (JSON.parse(text) as Record<string, unknown>)[name];
  } catch {
    return undefined;
  }
}
