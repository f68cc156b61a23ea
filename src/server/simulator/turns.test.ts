import { expect, test } from 'vitest';
import { SimulationQueue } from './turns.ts';

const { signal } = new AbortController();

test('a tenant that asks for all it can leaves a turn and a place in line for others', async () => {
  const turns = new SimulationQueue(2);
  const started = [];
  const take = (tenant) =>
    turns.take(tenant, signal, () => {}).finally(() => void started.push(tenant));
  const release = await take('a');
  for (let i = 0; i < 8; i++) void take('a');
  await expect(turns.take('a', signal, () => {})).rejects.toThrow('a has its share');

  await take('b');
  const third = take('c');
  release();
  await third;
  expect(started).toEqual(['a', 'b', 'c']);
});
