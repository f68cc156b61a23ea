/** What the leading master does with a subscribed framework's calls, and with its agents' updates. */
import type { Agent } from './agent.ts';
import { Allocator } from './allocator.ts';
import type { Framework } from './framework.ts';
import { minus, sum } from './pool.ts';
import type { Task } from './task.ts';
import { costOf, rolesOf, taskFault } from './validation.ts';
import {
  type Call,
  type CallOf,
  isTerminal,
  type News,
  type Refusal,
  type Status,
} from './wire.ts';

type Asked = CallOf<'RECONCILE'>['reconcile']['tasks'][number];

const ABSENT = {
  registered: 'TASK_GONE',
  disconnected: 'TASK_GONE',
  unreachable: 'TASK_UNREACHABLE',
  gone: 'TASK_GONE_BY_OPERATOR',
};

export class Master {
  readonly frameworks = new Map<string, Framework>();
  readonly agents: Agent[] = [];
  readonly allocator = new Allocator();
  readonly refusals: Refusal[] = [];

  carryOut(framework: Framework, call: Exclude<Call, { type: 'SUBSCRIBE' }>): void {
    switch (call.type) {
      case 'ACCEPT':
        return this.#accept(framework, call.accept);
      case 'DECLINE': {
        const { offer_ids: ids, filters } = call.decline;
        return this.#decline(framework, this.allocator.offers, ids, filters.refuse_seconds);
      }
      case 'ACCEPT_INVERSE_OFFERS':
      case 'DECLINE_INVERSE_OFFERS': {
        const { inverse_offer_ids: ids, filters } =
          call.type === 'ACCEPT_INVERSE_OFFERS'
            ? call.accept_inverse_offers
            : call.decline_inverse_offers;
        return this.#decline(framework, this.allocator.inverseOffers, ids, filters.refuse_seconds);
      }
      case 'SUPPRESS':
        for (const role of this.#roles(framework, call.suppress)) framework.suppressed.add(role);
        return;
      case 'REVIVE': {
        const roles = this.#roles(framework, call.revive);
        for (const role of roles) framework.suppressed.delete(role);
        return this.allocator.clearFilters(
          (each) => each.framework === framework && (!each.role || roles.includes(each.role)),
        );
      }
      case 'ACKNOWLEDGE':
        return this.#acknowledge(framework, call.acknowledge);
      case 'KILL': {
        const held = this.#held(framework).find(({ task }) => task.id === call.kill.task_id.value);
        if (!held) return this.#reconcile(framework, [call.kill]);
        if (held.agent.link === 'registered') held.agent.kill(held.task);
        return;
      }
      case 'MESSAGE': {
        const { agent_id, executor_id, data } = call.message;
        const held = this.#held(framework).find(
          ({ agent, task }) =>
            agent.id === agent_id.value &&
            task.info.executor?.executor_id.value === executor_id.value,
        );
        if (held?.agent.link === 'registered')
          held.agent.executorOf(held.task)?.stream?.send('MESSAGE', { data });
        return;
      }
      case 'RECONCILE':
        return this.#reconcile(framework, call.reconcile.tasks);
      case 'TEARDOWN':
        return this.remove(framework);
    }
  }

  forward(agent: Agent, task: Task, status: Status): void {
    if (agent.link !== 'registered') return;
    task.forwarded = status;
    task.stateAtMaster = task.state;
    const framework = this.frameworks.get(task.frameworkId);
    if (framework?.isRemoved) task.abandon();
    else framework?.update(status);
  }

  /** Tells each framework the same of all its tasks on the agent, in updates of the master's own. */
  announce(agent: Agent, news: (task: Task) => News): void {
    for (const task of agent.tasks.filter(({ isComplete }) => !isComplete)) {
      const { task_id, agent_id } = task.info;
      this.frameworks.get(task.frameworkId)?.update({ task_id, agent_id, ...news(task) });
    }
  }

  /** Its offers are void, and it is told nothing of that. */
  disconnect(framework: Framework): void {
    framework.subscription?.end();
    framework.subscription = undefined;
    clearTimeout(framework.failoverTimer);
    this.allocator.reset((offer) => offer.framework === framework);
  }

  remove(framework: Framework): void {
    this.disconnect(framework);
    framework.isRemoved = true;
    for (const agent of this.agents) {
      const executors = agent.liveExecutors.filter((each) => each.frameworkId === framework.id);
      for (const executor of executors) agent.shutDown(executor);
    }
  }

  #refuse(kind: Refusal['kind'], message: string): void {
    this.refusals.push({ kind, message });
  }

  #roles(framework: Framework, { roles }: { roles: string[] }): string[] {
    const own = rolesOf(framework.info);
    if (roles.every((role) => own.includes(role))) return roles.length > 0 ? roles : own;
    this.#refuse('call', `The framework is not subscribed to all of ${roles.join(', ')}`);
    return [];
  }

  #held({ id }: Framework, links = ['registered', 'disconnected']) {
    return this.agents
      .filter(({ link }) => links.includes(link))
      .flatMap((agent) => agent.tasks.map((task) => ({ agent, task })))
      .filter(({ task }) => task.frameworkId === id && !task.isComplete);
  }

  /** An offer that is no longer out is passed over. */
  #decline(
    framework: Framework,
    out: Allocator['offers'] | Allocator['inverseOffers'],
    ids: { value: string }[],
    seconds: number,
  ): void {
    for (const { value } of ids) {
      const offer = out.get(value);
      if (offer?.framework !== framework) continue;
      out.delete(value);
      this.allocator.refuse(offer, seconds);
    }
  }

  #accept(framework: Framework, accept: CallOf<'ACCEPT'>['accept']): void {
    const ids = accept.offer_ids.map(({ value }) => value);
    const offers = [...new Set(ids)]
      .flatMap((id) => this.allocator.offers.get(id) ?? [])
      .filter((offer) => offer.framework === framework);
    for (const { id } of offers) this.allocator.offers.delete(id);
    const tasks = accept.operations.flatMap(({ type, launch }) => {
      if (type === 'LAUNCH' && launch) return launch.task_infos;
      this.#refuse('call', `The stand-in cannot carry out this ${type}`);
      return [];
    });

    const [first] = offers;
    const isMixed = offers.some(({ agent, role }) => agent !== first?.agent || role !== first.role);
    if (!first || isMixed || offers.length < ids.length) {
      const fault = isMixed ? 'are of several agents or roles' : 'are not all valid';
      const message = `Task launched with invalid offers: [${ids.join(', ')}] ${fault}`;
      this.#refuse('offer', message);
      const news = { state: 'TASK_DROPPED', reason: 'REASON_INVALID_OFFERS', message };
      for (const { task_id, agent_id } of tasks) framework.update({ task_id, agent_id, ...news });
      return;
    }

    const { agent, role } = first;
    let left = sum(offers.map(({ resources }) => resources));
    for (const info of tasks) {
      const { task_id, agent_id, executor } = info;
      const running = agent.executor(framework.id, executor?.executor_id.value)?.info;
      const held = this.#held(framework, ['registered', 'disconnected', 'unreachable']);
      const isIdTaken = held.some(({ task }) => task.id === task_id.value);
      const given = { frameworkId: framework.id, agentId: agent.id, role, left, running };
      const message = taskFault(info, { ...given, isIdTaken });
      if (message) {
        this.#refuse('task', message);
        const reason = 'REASON_TASK_INVALID';
        framework.update({ task_id, agent_id, state: 'TASK_ERROR', reason, message });
      } else {
        left = minus(left, costOf(info, running));
        agent.launch(framework.id, framework.info, info);
      }
    }
    this.allocator.refuse({ ...first, resources: left }, accept.filters.refuse_seconds);
  }

  #acknowledge(framework: Framework, given: CallOf<'ACKNOWLEDGE'>['acknowledge']): void {
    const { agent_id, task_id, uuid } = given;
    const agent = this.agents.find(({ id }) => id === agent_id.value);
    const task = agent?.tasks.find(
      (each) => each.frameworkId === framework.id && each.id === task_id.value && each.has(uuid),
    );
    if (!task) this.#refuse('call', `${agent_id.value} sent no update ${uuid} of ${task_id.value}`);
    else if (agent?.link === 'registered') task.acknowledge(uuid);
  }

  #reconcile(framework: Framework, asked: Asked[]): void {
    const held = this.#held(framework);
    const reason = 'REASON_RECONCILIATION';
    const all = held.map(({ task }): Asked => task.info);
    for (const { task_id, agent_id } of asked.length > 0 ? asked : all) {
      const task = held.find((each) => each.task.id === task_id.value)?.task;
      if (task) {
        // The master keeps no `data`, and gives a message of its own.
        const { state = 'TASK_STAGING', healthy, executor_id } = task.forwarded ?? {};
        const message = 'Reconciliation: Latest task state';
        const where = { agent_id: task.info.agent_id, executor_id };
        framework.update({ task_id, ...where, state, healthy, reason, message });
        continue;
      }
      const link = this.agents.find(({ id }) => id === agent_id?.value)?.link;
      const mayTurnUp = !agent_id && this.agents.some((each) => each.link === 'recovering');
      if (link === 'recovering' || mayTurnUp) continue;
      const state = link ? ABSENT[link] : 'TASK_UNKNOWN';
      framework.update({ task_id, agent_id, state, reason, message: 'Reconciliation: Not held' });
    }
  }

  /** Tasks that have not ended, wherever they are. */
  get liveTasks(): Task[] {
    return this.agents.flatMap(({ tasks }) => tasks).filter(({ state }) => !isTerminal(state));
  }
}
