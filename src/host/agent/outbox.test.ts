import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Outbox } from './outbox.ts';

function connected(outbox = new Outbox()) {
  const messages = [];
  outbox.connect(({ updates }) => messages.push(updates.map(({ state }) => state)));
  return { outbox, sent: () => setImmediate().then(() => messages.splice(0)) };
}

test('the updates of one tick share messages of at most a thousand', async () => {
  const { outbox, sent } = connected();
  for (let i = 0; i < 2001; i++) outbox.deliver({ taskId: `t${i}`, state: 'A' });
  expect((await sent()).map((message) => message.length)).toEqual([1000, 1000, 1]);
});

test('an update is repeated after a whole heartbeat period, and on reconnecting', async () => {
  const { outbox, sent } = connected();
  outbox.acknowledge(outbox.deliver({ taskId: 'u', state: 'acknowledged' }));
  outbox.deliver({ taskId: 't', state: 'A' });
  outbox.sendOnce({ taskId: 't', state: 'answer' });
  await sent();
  outbox.beat();
  expect(await sent()).toEqual([]);
  outbox.beat();
  expect(await sent()).toEqual([['A']]);

  outbox.disconnect();
  outbox.deliver({ taskId: 't', state: 'B' });
  expect(await connected(outbox).sent()).toEqual([['A', 'B']]);
});

test('once a later update is acknowledged, an earlier one is not repeated', async () => {
  const outbox = new Outbox();
  const first = outbox.deliver({ taskId: 't', state: 'A' });
  const second = outbox.deliver({ taskId: 't', state: 'B' }, first);
  outbox.deliver({ taskId: 't', state: 'C' }, second);
  outbox.acknowledge(second);
  expect(await connected(outbox).sent()).toEqual([['C']]);
});

test('a repeated state replaces the one before it, however long the server is away', async () => {
  const outbox = new Outbox();
  let last = outbox.deliver({ taskId: 't', state: 'TASK_STARTING' });
  for (const ready of [false, true, false, true]) {
    last = outbox.deliver({ taskId: 't', state: 'TASK_RUNNING', ready }, last);
  }
  const message = await new Promise((resolve) => outbox.connect(resolve));
  expect(message.updates).toMatchObject([{ state: 'TASK_STARTING' }, { ready: true }]);
});
