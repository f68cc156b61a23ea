/** One ZooKeeper session. It does not recover: whoever sees it lost starts another. */
import { SECOND } from '../../model/clock.ts';
import { messageOf, Refusal } from '../../model/errors.ts';
import { Thread } from '../workers.ts';
import type { SessionSettings, ZooKeeperService } from './zookeeper-worker.ts';

const CLOSE_MS = SECOND;

/** As opposed to a refusal of one path, such as for its ACL. */
export class SessionLost extends Error {}

export class Session {
  readonly #thread: Thread<ZooKeeperService>;
  readonly #timeoutMs: number;
  #closed: Promise<void> | undefined;

  /** `workerFile` is built apart. */
  constructor({ servers, sessionTimeout }: SessionSettings, workerFile: URL) {
    this.#timeoutMs = sessionTimeout;
    this.#thread = new Thread(workerFile, { servers, sessionTimeout });
  }

  readonly call: Thread<ZooKeeperService>['call'] = (name, ...args) => {
    // The library waits for ever for a server that is silent, or that has lost its data.
    const giveUp = (): void => void this.#thread.end('it does not answer');
    const timer = setTimeout(giveUp, name === 'close' ? CLOSE_MS : this.#timeoutMs);
    return this.#thread
      .call(name, ...args)
      .catch((error: unknown) => {
        throw error instanceof Refusal ? error : new SessionLost(messageOf(error));
      })
      .finally(() => clearTimeout(timer));
  };

  close(): Promise<void> {
    const end = (): Promise<void> => this.#thread.end('the session was closed');
    return (this.#closed ??= this.call('close').then(end, end));
  }
}
