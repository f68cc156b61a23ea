/** Mesos' v1 executor API, as far as Boreal uses it. */
import { type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { z } from 'zod';
import { encodeCall } from '../../protocol/mesos-call.ts';
import type { Environment } from './environment.ts';

const MAX_QUOTED = 500;

const taskInfo = z.looseObject({
  task_id: z.object({ value: z.string() }),
  data: z.string().optional(),
});

export type TaskInfo = z.output<typeof taskInfo>;

/** Each body is present in the event of its name. Other events parse too, and mean nothing. */
export const agentEvent = z.object({
  type: z.string(),
  launch: z.object({ task: taskInfo }).optional(),
  acknowledged: z.object({ uuid: z.string() }).optional(),
  message: z.object({ data: z.string() }).optional(),
  error: z.object({ message: z.string() }).optional(),
});

/** Makes a call on a connection of its own. Rejects unless the agent accepts it. */
export async function call(
  { url, token, frameworkId, executorId }: Environment,
  type: 'SUBSCRIBE' | 'UPDATE',
  body: object,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const headers = {
    'content-type': 'application/json',
    accept: 'application/json',
    ...(token && { authorization: `Bearer ${token}` }),
  };
  const ids = { framework_id: { value: frameworkId }, executor_id: { value: executorId } };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(url, { method: 'POST', headers, agent: false, signal }, resolve)
      .on('error', reject)
      .end(encodeCall({ type, ...ids, [type.toLowerCase()]: body }));
  });
  const { statusCode } = response;
  if (statusCode === 200 || statusCode === 202) return response;
  const cause = (await text(response)).slice(0, MAX_QUOTED);
  throw new Error(`it answered ${type} with ${statusCode} ${cause}`);
}
