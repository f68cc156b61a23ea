import { expect, test } from 'vitest';
import { upgradeFrom } from './migrations.ts';

test.for(['jobs', 'versions'] as const)(
  'a cron job in %s of schema 1 keeps what it did on a collision',
  (table) => {
    const policies = [
      { schedule: '@daily' },
      { schedule: '@daily', onCollision: 'cancel-new' },
      {},
    ];
    const rows = {
      keys: [1, 2, 3],
      data: policies.map((policy) => JSON.stringify({ config: 1, policy })),
    };

    expect(upgradeFrom(1)!(table, rows).data.map((row) => JSON.parse(row))).toEqual([
      { config: 1, policy: { schedule: '@daily', onCollision: 'kill-existing' } },
      { config: 1, policy: policies[1] },
      { config: 1, policy: {} },
    ]);
  },
);
