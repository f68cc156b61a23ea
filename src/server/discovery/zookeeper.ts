/** One ZooKeeper session, with promises. It does not recover: whoever sees it lost starts another. */
import { Worker } from 'node:worker_threads';
import { SECOND } from '../../model/clock.ts';

const CLOSE_MS = SECOND;

export interface SessionSettings {
  readonly servers: readonly string[];
  readonly sessionTimeout: number;
}

export interface Request {
  readonly id: number;
  readonly verb: 'children' | 'get' | 'makePath' | 'create' | 'join' | 'set' | 'remove';
  readonly path: string;
  readonly data?: string;
}

export interface Reply {
  readonly id: number;
  /** ZooKeeper's name for it, such as NO_NODE. */
  readonly failure?: string;
  readonly result?: string | string[];
}

/** As opposed to a refusal of one path, such as for its ACL. */
export class SessionLost extends Error {}

export class Session {
  readonly #worker: Worker;
  readonly #timeoutMs: number;
  readonly #exited: Promise<unknown>;
  readonly #waiting = new Map<number, (outcome: Reply | SessionLost) => void>();
  #lastId = 0;
  #loss: SessionLost | undefined;

  /** `workerFile` is built apart. */
  constructor({ servers, sessionTimeout }: SessionSettings, workerFile: URL) {
    this.#timeoutMs = sessionTimeout;
    this.#worker = new Worker(workerFile, { workerData: { servers, sessionTimeout } })
      .on('message', (reply: Reply) => this.#waiting.get(reply.id)?.(reply))
      .on('error', ({ message }) => this.#lose(`its client failed (${message})`));
    this.#exited = new Promise((resolve) => this.#worker.once('exit', resolve));
  }

  async children(path: string): Promise<string[]> {
    return (await this.#ask<string[]>({ verb: 'children', path }, 'NO_NODE')) ?? [];
  }

  get(path: string): Promise<string | undefined> {
    return this.#ask({ verb: 'get', path }, 'NO_NODE');
  }

  async makePath(path: string): Promise<void> {
    await this.#ask({ verb: 'makePath', path });
  }

  /** A node that outlasts the session. */
  async put(path: string, data: string): Promise<void> {
    const made = await this.#ask({ verb: 'create', path, data }, 'NODE_EXISTS');
    if (!made) await this.#ask({ verb: 'set', path, data });
  }

  /** A node that ends with the session. Gives its path, which is `prefix` and a number. */
  async join(prefix: string, data: string): Promise<string> {
    return (await this.#ask<string>({ verb: 'join', path: prefix, data }))!;
  }

  async remove(path: string): Promise<void> {
    await this.#ask({ verb: 'remove', path }, 'NO_NODE');
  }

  async close(): Promise<void> {
    this.#lose('the session was closed');
    this.#worker.postMessage('close');
    const timer = setTimeout(() => void this.#worker.terminate(), CLOSE_MS);
    await this.#exited;
    clearTimeout(timer);
  }

  #lose(cause: string): void {
    this.#loss ??= new SessionLost(cause);
    for (const settle of this.#waiting.values()) settle(this.#loss);
  }

  async #ask<T>(request: Omit<Request, 'id'>, harmless?: string): Promise<T | undefined> {
    if (this.#loss) throw this.#loss;
    const id = ++this.#lastId;
    // The library waits for ever for a server that is silent, or that has lost its data.
    const timer = setTimeout(() => this.#lose('it does not answer'), this.#timeoutMs);
    this.#worker.postMessage({ ...request, id });
    const outcome = await new Promise<Reply | SessionLost>((resolve) =>
      this.#waiting.set(id, resolve),
    );
    clearTimeout(timer);
    this.#waiting.delete(id);
    if (outcome instanceof SessionLost) throw outcome;
    const { failure, result } = outcome;
    if (failure === undefined || failure === harmless) return result as T | undefined;
    if (failure === 'CONNECTION_LOSS' || failure === 'SESSION_EXPIRED')
      throw new SessionLost(failure);
    throw new Error(`${request.path}: ${failure}`);
  }
}
