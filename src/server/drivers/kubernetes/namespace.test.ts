import { expect, test } from 'vitest';
import { claimNamespace } from './namespace.ts';

test('the namespace changes only while no task is on a host', () => {
  const notes = new Map();
  const tasks = [];
  const records = {
    note: (name) => notes.get(name),
    keep: async (name, text) => void notes.set(name, text),
    hosts: () => [{ name: 'n1' }],
    tasksOn: () => tasks,
  };
  expect(claimNamespace(records, 'mistyped')).toBeUndefined();
  expect(claimNamespace(records, 'first')).toBeUndefined();
  tasks.push({});
  expect(claimNamespace(records, 'second')).toMatch('run in the namespace first, not second');
  expect(claimNamespace(records, 'first')).toBeUndefined();
});
