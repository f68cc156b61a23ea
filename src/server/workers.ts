/** Calls into a worker: a thread or a process that does what the event loop must not wait for. */
import { parentPort, Worker } from 'node:worker_threads';
import { messageOf, Refusal, type RefusalCode } from '../model/errors.ts';

type Service = Record<string, (...args: never[]) => unknown>;

export interface Request {
  readonly id: number;
  readonly name: string;
  readonly args: readonly unknown[];
}

export type Reply =
  | { readonly id: number; readonly value: unknown }
  | { readonly id: number; readonly error: string; readonly code: RefusalCode | undefined };

/** The caller's side. Calls begin in the order in which they were made. A Refusal stays one. */
export class Calls<S extends Service> {
  readonly #send: (request: Request) => void;
  readonly #waiting = new Map<number, { resolve(value: unknown): void; reject(e: Error): void }>();
  #lastId = 0;
  #failure: Error | undefined;

  constructor(send: (request: Request) => void) {
    this.#send = send;
  }

  call<Name extends keyof S & string>(
    name: Name,
    ...args: Parameters<S[Name]>
  ): Promise<Awaited<ReturnType<S[Name]>>> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const id = ++this.#lastId;
      this.#send({ id, name, args });
      this.#waiting.set(id, { resolve, reject });
    });
  }

  receive(reply: Reply): void {
    const caller = this.#waiting.get(reply.id);
    this.#waiting.delete(reply.id);
    if ('value' in reply) caller?.resolve(reply.value);
    else caller?.reject(reply.code ? new Refusal(reply.code, reply.error) : new Error(reply.error));
  }

  /** Calls that have not been answered fail with the first cause given, as do all later ones. */
  fail(cause: Error): void {
    this.#failure ??= cause;
    for (const caller of this.#waiting.values()) caller.reject(this.#failure);
    this.#waiting.clear();
  }
}

export class Thread<S extends Service> extends Calls<S> {
  readonly #worker: Worker;

  /** `file` is built apart, and calls `serve`. */
  constructor(file: URL, workerData?: unknown) {
    super((request) => this.#worker.postMessage(request));
    this.#worker = new Worker(file, {
      workerData,
      // Node's own SQLite announces itself as experimental on some releases.
      execArgv: ['--no-warnings'],
      resourceLimits: { maxYoungGenerationSizeMb: 8 },
    })
      .on('message', (reply: Reply) => this.receive(reply))
      .on('error', (error) => this.fail(error))
      .on('exit', () => this.fail(new Error('its thread has ended')));
  }

  /** Resolves once the thread is gone, whatever it was doing. */
  async end(cause = 'its thread has ended'): Promise<void> {
    this.fail(new Error(cause));
    await this.#worker.terminate();
  }
}

/** The worker's side. Never rejects. */
export async function answer(service: Service, { id, name, args }: Request): Promise<Reply> {
  try {
    return { id, value: await service[name]!(...(args as never[])) };
  } catch (error) {
    return { id, error: messageOf(error), code: error instanceof Refusal ? error.code : undefined };
  }
}

/** Answers the `Thread` that started this one. */
export function serve(service: Service): void {
  parentPort?.on('message', (request: Request) => {
    void answer(service, request).then((reply) => parentPort?.postMessage(reply));
  });
}
