/** Calls into a worker thread, which waits for disks and networks so that the event loop need not. */
import { parentPort, Worker } from 'node:worker_threads';
import { messageOf, Refusal, type RefusalCode } from '../../model/errors.ts';

type Service = Record<string, (...args: never[]) => unknown>;

interface Request {
  readonly id: number;
  readonly name: string;
  readonly args: never[];
}

type Answer =
  { readonly value: unknown } | { readonly error: string; readonly code: RefusalCode | undefined };

export interface Thread<S extends Service> {
  call<Name extends keyof S>(
    name: Name,
    ...args: Parameters<S[Name]>
  ): Promise<Awaited<ReturnType<S[Name]>>>;
  /** Calls that have not been answered fail, as do all later ones. */
  end(): Promise<void>;
}

/** `file` is built apart, and calls `serve`. */
export function startThread<S extends Service>(file: URL, workerData?: unknown): Thread<S> {
  const worker = new Worker(file, {
    workerData,
    // Node's own SQLite announces itself as experimental on some releases.
    execArgv: ['--no-warnings'],
    resourceLimits: { maxYoungGenerationSizeMb: 8 },
  });
  const waiting = new Map<number, (answer: Answer) => void>();
  let lastId = 0;
  let gone: Answer | undefined;
  const fail = (error: string): void => {
    gone ??= { error, code: undefined };
    for (const settle of waiting.values()) settle(gone);
  };
  worker.on('message', (reply: Answer & { id: number }) => waiting.get(reply.id)?.(reply));
  worker.on('error', (error) => fail(error.message));
  worker.on('exit', () => fail('the database is closed'));

  async function call<T>(name: keyof S, ...args: unknown[]): Promise<T> {
    const id = ++lastId;
    const answer =
      gone ??
      (await new Promise<Answer>((resolve) => {
        waiting.set(id, resolve);
        worker.postMessage({ id, name, args });
      }));
    waiting.delete(id);
    if ('value' in answer) return answer.value as T;
    throw answer.code ? new Refusal(answer.code, answer.error) : new Error(answer.error);
  }

  return {
    call,
    async end() {
      await worker.terminate();
    },
  };
}

/** Calls begin in the order in which they were made. */
export function serve(service: Service): void {
  async function answerTo({ name, args }: Request): Promise<Answer> {
    try {
      return { value: await service[name]!(...args) };
    } catch (error) {
      return { error: messageOf(error), code: error instanceof Refusal ? error.code : undefined };
    }
  }
  parentPort?.on('message', (request: Request) => {
    void answerTo(request).then((answer) => parentPort?.postMessage({ id: request.id, ...answer }));
  });
}
