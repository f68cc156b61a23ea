/** Tells executors of a changed `timeLimit`. Mesos may drop a message unseen, so each is repeated, ever more slowly. */
import { MINUTE, SECOND } from '../../../model/clock.ts';
import { isOnHost } from '../../../model/status.ts';
import { encodeMessage } from '../../../protocol/mesos-executor.ts';
import type { Records } from '../../../scheduler/index.ts';
import type { Roster } from './roster.ts';
import type { Call } from './subscription.ts';
import { executorIdOf } from './task-info.ts';

const FIRST_REPEAT_MS = SECOND;
const MAX_REPEAT_MS = 10 * MINUTE;

export class TimeLimits {
  readonly #records: Records;
  readonly #roster: Roster;
  readonly #call: Call;
  /** By task id, until the task ends. */
  readonly #repeats = new Map<string, { atMs: number; pauseMs: number }>();
  #nextMs = Infinity;

  constructor(records: Records, roster: Roster, call: Call) {
    this.#records = records;
    this.#roster = roster;
    this.#call = call;
  }

  announce(taskId: string): void {
    this.#repeats.set(taskId, { atMs: 0, pauseMs: FIRST_REPEAT_MS });
    this.#nextMs = 0;
  }

  /** Sends what is due, and returns when more will be. */
  settle(nowMs: number): number {
    if (nowMs < this.#nextMs) return this.#nextMs;
    this.#nextMs = Infinity;
    for (const [taskId, repeat] of this.#repeats) {
      if (repeat.atMs <= nowMs) {
        if (!this.#send(taskId)) this.#repeats.delete(taskId);
        repeat.atMs = nowMs + repeat.pauseMs;
        repeat.pauseMs = Math.min(2 * repeat.pauseMs, MAX_REPEAT_MS);
      }
      this.#nextMs = Math.min(this.#nextMs, repeat.atMs);
    }
    return this.#nextMs;
  }

  /** False once the task has ended. */
  #send(taskId: string): boolean {
    const task = this.#records.task(taskId);
    if (!task || !isOnHost(task.status)) return false;
    const agentId = this.#roster.occupants.get(taskId)?.agentId;
    if (agentId === undefined) return true;
    this.#call('MESSAGE', {
      agent_id: { value: agentId },
      executor_id: { value: executorIdOf(taskId) },
      data: encodeMessage({ timeLimitMs: task.config.spec.timeLimit ?? null }),
    });
    return true;
  }
}
