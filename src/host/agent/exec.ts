/** Runs one command in a task for someone who holds a stream open. */
import { PassThrough, type Readable, type Writable } from 'node:stream';
import { must } from '../../model/errors.ts';
import {
  type ExecRequest,
  execInput,
  type HostExecEvent,
  jsonLine,
  jsonLines,
} from '../../protocol/inspection.ts';
import type { LiveTask } from '../runtime/live-task.ts';

/** The command is killed when `signal` aborts. It waits while its output is not read. */
export function execIn(
  task: LiveTask,
  request: ExecRequest,
  input: AsyncIterable<Uint8Array>,
  signal: AbortSignal,
): AsyncIterable<Uint8Array> {
  const { child, ended } = task.runOneOff({
    argv: request.command,
    stdio: [request.stdin ? 'pipe' : 'ignore', 'pipe', 'pipe'],
    signal,
  });
  const events = new PassThrough().on('error', () => {});
  const emit = (event: HostExecEvent): Promise<unknown> =>
    new Promise((resolve) => events.write(jsonLine(event), resolve));
  const forward = async (type: 'stdout' | 'stderr', output: Readable | null): Promise<void> => {
    for await (const chunk of must(output ?? undefined, type)) {
      await emit({ type, data: (chunk as Buffer).toString('base64') });
    }
  };
  const feed = async (stdin: Writable): Promise<void> => {
    for await (const { data, end } of jsonLines(input, execInput)) {
      // A command may close its input whenever it likes.
      await new Promise((resolve) => stdin.write(data, 'base64', resolve));
      if (end) stdin.end();
      if (!events.writableEnded) await emit({ type: 'taken' });
    }
  };
  const cut = (): void => {
    for (const stream of [events, ...child.stdio]) stream?.destroy();
  };

  signal.addEventListener('abort', cut);
  if (child.stdin) feed(child.stdin.on('error', () => {})).catch(cut);
  Promise.all([ended, forward('stdout', child.stdout), forward('stderr', child.stderr)]).then(
    ([code]) => events.end(jsonLine({ type: 'exit', code } satisfies HostExecEvent)),
    cut,
  );
  return events;
}
