/** The commands that run in tasks for clients. Each holds a stream, and those are bounded. */
import { randomUUID } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { Refusal } from '../../model/errors.ts';
import {
  type ExecEvent,
  type ExecInput,
  type ExecRequest,
  hostExecEvent,
  jsonLine,
  jsonLines,
} from '../../protocol/inspection.ts';
import { authorize } from './access/caller.ts';
import type { Context } from './context.ts';
import { findTask, reachTask } from './tasks.ts';

interface OpenInput {
  readonly taskId: string;
  /** Only the token that started a command may give it input. */
  readonly owner: string;
  readonly stream: Duplex;
  /** Present while the host has input that the command has not taken. */
  taken?: () => void;
}

export class Execs {
  readonly #inputs = new Map<string, OpenInput>();

  /** Gives lines of `ExecEvent`. The command is killed when `gone` aborts. */
  async start(
    context: Context,
    taskId: string,
    request: ExecRequest,
    gone: AbortSignal,
  ): Promise<AsyncIterable<Uint8Array>> {
    const stream = await reachTask(context, { kind: 'exec', taskId, ...request }, gone);
    const id = randomUUID();
    const input: OpenInput = { taskId, owner: context.caller.name, stream };
    if (request.stdin) this.#inputs.set(id, input);
    gone.addEventListener('abort', () => stream.destroy());
    stream.once('close', () => {
      this.#inputs.delete(id);
      input.taken?.();
    });
    async function* lines(): AsyncGenerator<Uint8Array> {
      yield jsonLine({ type: 'started', id } satisfies ExecEvent);
      for await (const event of jsonLines(stream, hostExecEvent)) {
        if (event.type === 'taken') input.taken?.();
        else yield jsonLine(event);
      }
    }
    return lines();
  }

  /** Resolves once the command has taken it, so that input piles up nowhere. */
  async send(
    { cluster, caller }: Context,
    taskId: string,
    id: string,
    given: ExecInput,
  ): Promise<void> {
    authorize(caller, { role: findTask(cluster, taskId).config.spec.role });
    const input = this.#inputs.get(id);
    if (input?.taskId !== taskId || input.owner !== caller.name) {
      throw new Refusal('not-found', 'No such command takes input; it may have ended.');
    }
    if (input.taken) {
      throw new Refusal('conflict', 'Earlier input is still on its way; wait for its answer.');
    }
    if (given.end) this.#inputs.delete(id);
    await new Promise<void>((resolve) => {
      input.taken = resolve;
      input.stream.write(jsonLine(given));
    });
    input.taken = undefined;
  }
}
