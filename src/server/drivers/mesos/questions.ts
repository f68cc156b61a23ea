/**
 * Reconciliation: asks the master what has become of tasks and agents. It asks again about what is
 * in doubt, since a master is silent while it waits for an agent.
 */
import { nextDelayMs } from '../../../model/backoff.ts';
import { MINUTE, SECOND } from '../../../model/clock.ts';
import type { TaskStatus } from './events.ts';
import type { Roster } from './roster.ts';
import { addressOf, type Call } from './subscription.ts';

const TASKS_PER_CALL = 1000;
const ASKING_AGAIN = { initialMs: SECOND, maxMs: MINUTE };

/**
 * Mesos has no call that asks about an agent. But its answer about a made-up task on that agent
 * gives the agent's state.
 */
const probeOf = (agentId: string): string => `boreal.probe.${agentId}`;

export class Questions {
  readonly #roster: Roster;
  readonly #call: Call;
  /** The agent's id for each task to ask about. */
  readonly #due = new Map<string, string | undefined>();
  #mustAskForAll = false;
  /** The hosts that the scheduler's latest round has come to. */
  readonly #round = new Set<string>();
  #again = { atMs: Infinity, delayMs: 0 };

  constructor(roster: Roster, call: Call) {
    this.#roster = roster;
    this.#call = call;
  }

  aboutTask(taskId: string, agentId: string | undefined): void {
    this.#due.set(taskId, agentId);
  }

  /**
   * Mesos can only be asked about all hosts at once, so only the first host of a round causes a
   * call.
   */
  aboutHost(host: string): void {
    if (this.#round.has(host)) this.#round.clear();
    this.#mustAskForAll ||= this.#round.size === 0;
    this.#round.add(host);
  }

  /**
   * A master never repeats the updates that it makes itself, so any of them may have been missed.
   */
  doubtAll(): void {
    for (const agent of this.#roster.all()) agent.inDoubt = true;
    for (const occupant of this.#roster.occupants.values()) occupant.inDoubt = true;
    this.#mustAskForAll = true;
    this.#again = { atMs: 0, delayMs: 0 };
  }

  aboutDoubtsBy(atMs: number): void {
    this.#again.atMs = Math.min(this.#again.atMs, atMs);
  }

  /** While answers come, the rest are likely on their way. To ask again would only add to them. */
  answered(nowMs: number): void {
    this.#again.atMs = Math.max(this.#again.atMs, nowMs + ASKING_AGAIN.initialMs);
  }

  /** False for the status of a real task. */
  takeProbe({ task_id, agent_id, state }: TaskStatus): boolean {
    if (agent_id === undefined || task_id !== probeOf(agent_id)) return false;
    const agent = this.#roster.find(agent_id);
    if (agent && state === 'TASK_GONE') this.#roster.regain(agent);
    else if (agent) this.#roster.lose(agent);
    return true;
  }

  /** Makes the calls that are due, and returns when more may be. */
  settle(nowMs: number): number {
    if (this.#again.atMs <= nowMs) {
      const agents = this.#roster.all().filter(({ inDoubt }) => inDoubt);
      const occupants = [...this.#roster.occupants.values()].filter(({ inDoubt }) => inDoubt);
      for (const { id } of agents) this.aboutTask(probeOf(id), id);
      for (const { taskId, agentId } of occupants) this.aboutTask(taskId, agentId);
      const delayMs = nextDelayMs(ASKING_AGAIN, this.#again.delayMs, Math.random);
      const hasDoubts = agents.length + occupants.length > 0;
      this.#again = hasDoubts ? { atMs: nowMs + delayMs, delayMs } : { atMs: Infinity, delayMs: 0 };
    }
    const tasks = [...this.#due].map(([taskId, agentId]) => addressOf(taskId, agentId));
    this.#due.clear();
    while (tasks.length > 0) this.#call('RECONCILE', { tasks: tasks.splice(0, TASKS_PER_CALL) });
    if (this.#mustAskForAll) this.#call('RECONCILE', { tasks: [] });
    this.#mustAskForAll = false;
    return this.#again.atMs;
  }
}
