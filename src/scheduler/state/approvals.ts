/** Asks the coordinators of jobs whether a task may be stopped, and remembers their answers briefly. */
import { type Clock, SECOND } from '../../model/clock.ts';
import { Shares } from '../../model/shares.ts';
import type { Task } from '../../model/task.ts';
import type { Store } from '../../store/store.ts';
import type { Wait } from '../agenda.ts';
import type { Settings } from '../settings.ts';

const MAX_QUESTIONS_AT_ONCE = 20;
/** An approval expires quickly, because the job's state may have changed since it was given. */
const APPROVAL_MS = 5 * SECOND;

export interface Question {
  readonly url: string;
  readonly statusKey: string;
  readonly task: Task;
  /** For a drain with a deadline: how long until the task is stopped whatever the answer. */
  readonly forcedInMs: number | undefined;
}

/** Calls `answer` once, later and within a bounded time: with nothing for yes, or else why not. */
export type AskCoordinator = (question: Question, answer: (refusal?: string) => void) => void;

interface Answer {
  readonly refusal: string | undefined;
  readonly untilMs: number;
}

/** `freed` are the URLs that had to wait and may now be asked. */
type Listener = (task: Task, freed: readonly string[]) => void;

/** Whether the operator allows a URL: it is one of these, or lies beneath one. */
export function isAllowed(url: string, allowed: readonly string[]): boolean {
  const { origin, pathname, username, password } = new URL(url);
  // An encoded slash or dot could lead out of the allowed path on the other side.
  if (username + password !== '' || /%2[ef]|%5c/i.test(pathname)) return false;
  return allowed.some((each) => {
    const base = new URL(each);
    return origin === base.origin && `${pathname}/`.startsWith(base.pathname.replace(/\/?$/, '/'));
  });
}

export class Approvals {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #settings: Settings;
  readonly #ask: AskCoordinator;
  /** By URL: the key of the one task that it is being asked about. */
  readonly #asking = new Map<string, number>();
  readonly #questions = new Shares(MAX_QUESTIONS_AT_ONCE);
  readonly #keptWaiting = new Set<string>();
  readonly #answers = new Map<number, Answer>();
  readonly #listeners: Listener[] = [];

  constructor(store: Store, clock: Clock, settings: Settings, ask: AskCoordinator) {
    this.#store = store;
    this.#clock = clock;
    this.#settings = settings;
    this.#ask = ask;
    store.tables.tasks.watch('applied', (before, after) => {
      if (before?.status === 'RUNNING' && after?.status !== 'RUNNING')
        this.#answers.delete(before.key);
    });
  }

  onAnswer(listener: Listener): void {
    this.#listeners.push(listener);
  }

  untilApproved(
    task: Task,
    url: string,
    statusKey = 'drain',
    forcedAtMs?: number,
  ): Wait | undefined {
    const nowMs = this.#clock.now();
    const kind = 'coordinator';
    if (!isAllowed(url, this.#settings.coordinatorUrls)) {
      const detail = "its coordinator is no longer allowed by the server's configuration";
      // Only a change to the job can end this wait.
      return { kind, detail, waitList: task.config.job };
    }
    const { refusal, untilMs = 0 } = this.#answers.get(task.key) ?? {};
    const detail = `its coordinator ${refusal ?? 'has not answered yet'}`;
    if (untilMs > nowMs) return refusal === undefined ? undefined : { kind, detail, untilMs };
    if (this.#asking.get(url) === task.key) return { kind, detail };
    if (this.#asking.has(url) || !this.#questions.hasRoom(task.config.spec.role)) {
      return { kind, detail, waitList: url, ask: () => this.#keptWaiting.add(url) };
    }
    const forcedInMs = forcedAtMs === undefined ? undefined : forcedAtMs - nowMs;
    return { kind, detail, ask: () => this.#send({ url, statusKey, task, forcedInMs }) };
  }

  #send(question: Question): void {
    const { url, task } = question;
    const { role } = task.config.spec;
    this.#asking.set(url, task.key);
    this.#questions.add(role);
    // After the commit, so that the coordinator can see what its last answer led to.
    this.#store.afterCommit(() =>
      this.#ask(question, (refusal) => {
        this.#asking.delete(url);
        this.#questions.add(role, -1);
        if (this.#store.tables.tasks.get(task.key)?.status === 'RUNNING') {
          const lastsMs = refusal === undefined ? APPROVAL_MS : this.#settings.coordinatorRetryMs;
          this.#answers.set(task.key, { refusal, untilMs: this.#clock.now() + lastsMs });
        }
        const freed = [...this.#keptWaiting];
        this.#keptWaiting.clear();
        for (const listener of this.#listeners) listener(task, freed);
      }),
    );
  }
}
