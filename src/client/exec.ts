import { Refusal } from '../model/errors.ts';
import { execEvent, jsonLines, MAX_INPUT_BYTES } from '../protocol/inspection.ts';
import type { InputOf } from '../protocol/routes/index.ts';
import { callOf } from './call-of.ts';
import type { Endpoint } from './endpoint.ts';
import { send } from './http.ts';
import { isRefusal } from './refusals.ts';

export interface ExecOptions {
  /** Without it, the command's input is empty. */
  readonly stdin?: AsyncIterable<Uint8Array>;
}

export type ExecOutput =
  | { readonly type: 'stdout' | 'stderr'; readonly data: Uint8Array }
  | { readonly type: 'exit'; readonly code: number };

export async function* runCommand(
  endpoint: Endpoint,
  id: string,
  command: readonly string[],
  { stdin }: ExecOptions,
): AsyncIterable<ExecOutput> {
  const body = { command: [...command], stdin: stdin !== undefined };
  const call = callOf('POST /v1/tasks/:id/exec', { params: { id }, body, endless: true });
  const response = await send(endpoint, call);
  const inputFailed = (error: unknown): void => {
    // The command has ended. Any other failure would leave it waiting for the rest.
    if (!isRefusal(error, 'not-found')) response.destroy();
  };
  try {
    for await (const event of jsonLines(response, execEvent)) {
      if (event.type === 'exit') return yield event;
      if (event.type !== 'started') yield { ...event, data: Buffer.from(event.data, 'base64') };
      else if (stdin) feed(endpoint, { id, exec: event.id }, stdin).catch(inputFailed);
    }
  } catch {
    // However it broke, there is no exit code.
  }
  throw new Refusal(
    'unavailable',
    'The command broke off: the server or the host went away, or its input could not be sent.',
  );
}

const STDIN = 'POST /v1/tasks/:id/exec/:exec/stdin';

async function feed(
  endpoint: Endpoint,
  params: InputOf<typeof STDIN>['params'],
  stdin: AsyncIterable<Uint8Array>,
): Promise<void> {
  const post = async (body: InputOf<typeof STDIN>['body']): Promise<unknown> =>
    (await send(endpoint, callOf(STDIN, { params, body, endless: true }))).resume();
  for await (const chunk of stdin) {
    for (let at = 0; at < chunk.length; at += MAX_INPUT_BYTES) {
      await post({
        data: Buffer.from(chunk.subarray(at, at + MAX_INPUT_BYTES)).toString('base64'),
      });
    }
  }
  await post({ end: true });
}
