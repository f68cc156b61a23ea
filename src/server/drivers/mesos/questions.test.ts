import { expect, test } from 'vitest';
import { offerOf, rig } from '../../../../test/support/mesos/driver-parts.ts';
import { MINUTE, SECOND } from '../../../model/clock.ts';

const answer = (taskId, state, agentId = 'S1') => ({
  task_id: taskId,
  agent_id: agentId,
  state,
  source: 'SOURCE_MASTER',
  reason: 'REASON_RECONCILIATION',
});

test("a round of the scheduler's over all hosts asks Mesos for everything once", () => {
  const { tasks, questions, calls } = rig();
  for (const round of [1, 2]) {
    for (const host of ['m1', 'm2', 'm3']) {
      tasks.ask(host, []);
      questions.settle(0);
    }
    expect(calls('RECONCILE')).toEqual(Array(round).fill({ tasks: [] }));
  }
});

test('nothing is asked twice while answers come, and a bare end is asked about in its time', () => {
  const { roster, tasks, questions, calls, heard } = rig();
  const agent = roster.makerOf(offerOf('S1', 'm1'));
  const ids = Array.from({ length: 10 }, (_, i) => `t${i}`);
  for (const id of ids) roster.occupy(agent, id, undefined);
  questions.doubtAll();
  questions.settle(0);
  const asked = calls('RECONCILE').length;
  ids.forEach((id, i) => {
    tasks.take(answer(id, i === 0 ? 'TASK_FAILED' : 'TASK_RUNNING'), i * 900);
    questions.settle(i * 900);
  });
  expect(calls('RECONCILE')).toHaveLength(asked);

  questions.settle(20 * SECOND);
  expect(calls('RECONCILE').at(-1).tasks).toMatchObject([{}, { task_id: { value: 't0' } }]);
  expect(heard.statuses.map(({ taskId }) => taskId)).toEqual(ids.slice(1));
  tasks.take(answer('t0', 'TASK_FAILED'), 20 * SECOND);
  expect(heard.statuses.at(-1)).toMatchObject({ taskId: 't0', state: 'TASK_FAILED' });
});

test.each([
  ['TASK_UNKNOWN', 'm1'],
  ['TASK_GONE_BY_OPERATOR', 'm1'],
  ['TASK_GONE', 'S2'],
])('a new agent waits to hear of its namesake, and after %s is called %s', (state, name) => {
  const { roster, tasks, questions, calls, heard } = rig();
  roster.report(roster.makerOf(offerOf('S1', 'm1')));
  questions.doubtAll();
  expect(roster.makerOf(offerOf('S2', 'm1')).facts()).toBeUndefined();

  questions.settle(0);
  const [probe] = calls('RECONCILE')[0].tasks;
  tasks.take(answer(probe.task_id.value, state, probe.agent_id.value), 0);
  expect(heard.down).toEqual(name === 'm1' ? ['m1'] : []);
  expect(roster.makerOf(offerOf('S2', 'm1')).facts()).toMatchObject({ name, engineId: 'S2' });
  expect([heard.statuses, questions.settle(MINUTE)]).toEqual([[], Infinity]);
});
