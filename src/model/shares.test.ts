import { expect, test } from 'vitest';
import { Shares } from './shares.ts';

function takeAll(shares: Shares, tenant: string): number {
  while (shares.take(tenant));
  return shares.heldBy(tenant);
}

test('a tenant that takes all it can leaves as much for the others', () => {
  const shares = new Shares(1000);
  expect(['a', 'b', 'c'].map((tenant) => takeAll(shares, tenant))).toEqual([500, 250, 125]);
  expect(shares.total).toBe(875);
});

test('the bound holds however many tenants there are, and all of it can be used', () => {
  for (const limit of [0, 1, 2, 7, 100]) {
    const shares = new Shares(limit);
    for (let i = 0; i < 20; i++) takeAll(shares, `role-${i}`);
    expect(shares.total).toBe(limit);
  }
});

test('what is given back twice counts once', () => {
  const shares = new Shares(10);
  const release = shares.take('a', 3)!;
  shares.take('a', 2);
  expect(shares.take('a')).toBeUndefined();
  release();
  release();
  expect([shares.heldBy('a'), shares.total]).toEqual([2, 2]);
});

test('the largest tenant does not depend on the order of arrival', () => {
  const shares = new Shares(10);
  expect(shares.largest()).toBeUndefined();
  shares.add('b', 3);
  shares.add('a', 3);
  expect(shares.largest()).toBe('a');
  shares.add('b');
  expect(shares.largest()).toBe('b');
});
