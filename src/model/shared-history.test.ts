import { expect, test } from 'vitest';
import { SharedHistory, trimFairly } from './shared-history.ts';
import { ascending } from './sorted-set.ts';

test('the oldest of the largest tenant goes first, by size if items have one', () => {
  const history = new SharedHistory(ascending);
  expect(history.nextToGo()).toBeUndefined();
  history.add('quiet', 1);
  for (const item of [3, 2]) history.add('busy', item);
  expect(history.nextToGo()).toBe(2);
  history.add('heavy', 4, 10);
  expect(history.nextToGo()).toBe(4);
  history.delete('heavy', 4, 10);
  expect(history.nextToGo()).toBe(2);
});

test('a list is trimmed down to equal shares, and a small tenant loses nothing', () => {
  const items = ['a1', 'b1', 'c1', 'b2', 'c2', 'b3', 'c3', 'c4', 'c5'];
  expect(trimFairly(items, 5, (item) => item[0])).toEqual({
    kept: ['a1', 'b2', 'b3', 'c4', 'c5'],
    dropped: ['b1', 'c1', 'c2', 'c3'],
  });
});
