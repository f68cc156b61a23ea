/** Stays subscribed to the Mesos agent, and gets a task's statuses to it in order. */
import { randomUUID } from 'node:crypto';
import { MAX_TIMER_MS, MINUTE, SECOND } from '../../model/clock.ts';
import { messageOf } from '../../model/errors.ts';
import { decodeMessage, encodeReport, type MesosReport } from '../../protocol/mesos-executor.ts';
import { readRecords } from '../../protocol/record-io.ts';
import type { Report } from '../../protocol/reports.ts';
import { pause } from '../runtime/waiting.ts';
import { agentEvent, call, type TaskInfo } from './agent-api.ts';
import type { Environment } from './environment.ts';

/** Mesos' default for how long an agent waits for a new executor. */
const REGISTRATION_MS = MINUTE;

export interface LinkOwner {
  launch(task: TaskInfo): void;
  setTimeLimit(limitMs: number | undefined): void;
  kill(): void;
  shutDown(): void;
  say(line: string): void;
}

interface Status extends MesosReport {
  readonly task_id: TaskInfo['task_id'];
  readonly source: 'SOURCE_EXECUTOR';
  readonly timestamp: number;
  readonly uuid: string;
}

/** One subscription. Any error aborts it, and the next resends all that is unacknowledged. */
interface Subscription {
  readonly over: AbortController;
  /** Settles once the updates so far have been posted. */
  posted: Promise<unknown>;
}

export class Link {
  readonly #environment: Environment;
  readonly #owner: LinkOwner;
  /** Oldest first, and at most one of each state. */
  #unacknowledged: Status[] = [];
  /** Until a status is acknowledged, a restarted agent must be told that the launch arrived. */
  #unacknowledgedTask: TaskInfo | undefined;
  #subscription: Subscription | undefined;

  constructor(environment: Environment, owner: LinkOwner) {
    this.#environment = environment;
    this.#owner = owner;
  }

  get isSettled(): boolean {
    return this.#unacknowledged.length === 0;
  }

  report(taskId: string, report: Report): void {
    const status: Status = {
      ...encodeReport(report),
      task_id: { value: taskId },
      source: 'SOURCE_EXECUTOR',
      timestamp: Date.now() / SECOND,
      uuid: Buffer.from(randomUUID().replaceAll('-', ''), 'hex').toString('base64'),
    };
    const others = this.#unacknowledged.filter(({ state }) => state !== status.state);
    this.#unacknowledged = [...others, status];
    this.#post(status);
  }

  /** Returns once `closed` aborts. Throws if the agent stays away for too long. */
  async run(closed: AbortSignal): Promise<void> {
    const { recoveryMs, backoffMs } = this.#environment;
    let giveUpAtMs = performance.now() + REGISTRATION_MS;
    let lastCause: string | undefined;
    while (!closed.aborted) {
      const cause = await this.#subscribe(giveUpAtMs - performance.now(), closed);
      if (this.#subscription) giveUpAtMs = performance.now() + recoveryMs;
      this.#subscription = undefined;
      if (closed.aborted) return;
      if (performance.now() >= giveUpAtMs) throw new Error(cause);
      if (cause !== lastCause) this.#owner.say(`Lost the Mesos agent (${cause}). Still trying.`);
      lastCause = cause;
      await pause(backoffMs / 2, closed);
    }
  }

  /** Follows one subscription to its end, and gives the cause of that. */
  async #subscribe(timeoutMs: number, closed: AbortSignal): Promise<string> {
    const over = new AbortController();
    const close = (): void => over.abort();
    closed.addEventListener('abort', close);
    const waitMs = Math.min(Math.max(timeoutMs, SECOND), MAX_TIMER_MS);
    const timer = setTimeout(() => over.abort('it does not answer'), waitMs);
    const carried = this.#unacknowledged;
    const framework_id = { value: this.#environment.frameworkId };
    const inDoubt = {
      unacknowledged_tasks: this.#unacknowledgedTask ? [this.#unacknowledgedTask] : [],
      unacknowledged_updates: carried.map((status) => ({ framework_id, status })),
    };
    try {
      const stream = await call(this.#environment, 'SUBSCRIBE', inDoubt, over.signal);
      for await (const record of readRecords(stream)) {
        if (this.#take(record) !== 'SUBSCRIBED') continue;
        clearTimeout(timer);
        this.#subscription = { over, posted: Promise.resolve() };
        for (const status of this.#unacknowledged)
          if (!carried.includes(status)) this.#post(status);
      }
      return 'it ended the subscription';
    } catch (error) {
      return messageOf(over.signal.reason ?? error);
    } finally {
      clearTimeout(timer);
      closed.removeEventListener('abort', close);
      close();
    }
  }

  /** Gives the event's type. */
  #take(record: unknown): string {
    const { type, launch, acknowledged, message, error } = agentEvent.parse(record);
    if (error) throw new Error(error.message);
    if (launch) {
      // Without the secrets.
      this.#unacknowledgedTask = { ...launch.task, data: undefined };
      this.#owner.launch(launch.task);
    }
    if (acknowledged) {
      // Also settles the earlier ones, which would otherwise be repeated out of order.
      const index = this.#unacknowledged.findIndex(({ uuid }) => uuid === acknowledged.uuid);
      this.#unacknowledged = this.#unacknowledged.slice(index + 1);
      this.#unacknowledgedTask = undefined;
    }
    const told = message && decodeMessage(message.data);
    if (told) this.#owner.setTimeLimit(told.timeLimitMs ?? undefined);
    if (type === 'KILL') this.#owner.kill();
    if (type === 'SHUTDOWN') this.#owner.shutDown();
    return type;
  }

  #post(status: Status): void {
    const subscription = this.#subscription;
    if (!subscription) return;
    const { over } = subscription;
    subscription.posted = subscription.posted
      .then(async () => {
        if (!this.#unacknowledged.includes(status)) return;
        (await call(this.#environment, 'UPDATE', { status }, over.signal)).resume();
      })
      .catch((error) => over.abort(error));
  }
}
