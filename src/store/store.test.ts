import { describe, expect, test, vi } from 'vitest';
import { Disk } from '../../test/simulation/disk.ts';
import { Dice } from '../../test/simulation/random.ts';
import { VirtualTime } from '../server/simulator/time.ts';
import { NO_RESOURCES } from '../model/resources.ts';
import { Store } from './store.ts';

const row = (key, role = `role-${key}`) => ({ key, role, limit: NO_RESOURCES });
const fail = () => {
  throw new Error('no');
};

function setUp() {
  const time = new VirtualTime();
  const faults = {};
  const disk = new Disk(time, new Dice(1), faults);
  const listener = { committed: vi.fn(), drained: vi.fn(), effectFailed: vi.fn(), failed: vi.fn() };
  const open = () => new Store(disk.open(), time.clock(), listener);
  const store = open();
  const { quotas } = store.tables;
  const put = (each, effect) =>
    store.transact(() => {
      quotas.put(each);
      if (effect) store.afterCommit(effect);
    });
  const stored = () => [...disk.tables.quotas.keys()];
  return { time, faults, disk, listener, open, store, quotas, put, stored };
}

describe('a transaction', () => {
  test('that throws leaves no row, index entry, effect or write behind', () => {
    const { time, disk, store, quotas, put } = setUp();
    const roles = new Set();
    quotas.index((before, after) => {
      if (before) roles.delete(before.role);
      if (after) roles.add(after.role);
    });
    put(row(1));
    put(row(2));
    time.settle();
    const seen = vi.fn();
    quotas.watch('applied', seen);
    quotas.watch('durable', seen);

    const work = () => {
      quotas.put(row(1, 'changed'));
      quotas.put(row(1, 'changed again'));
      quotas.delete(2);
      quotas.put(row(3));
      store.afterCommit(seen);
      store.onSuccess(seen);
      fail();
    };
    expect(() => store.transact(work)).toThrow('no');
    time.settle();

    expect(quotas.all()).toEqual([row(1), row(2)]);
    expect(quotas.size).toBe(2);
    expect(roles).toEqual(new Set(['role-1', 'role-2']));
    expect(seen).not.toHaveBeenCalled();
    expect(disk.commits).toBe(1);
  });

  test('within another is undone alone, or with the outer one', () => {
    const { time, store, put, stored } = setUp();
    const effects = [];
    const abandoned = (key) => () => {
      put(row(key), () => effects.push(key));
      fail();
    };
    store.transact(() => {
      put(row(1), () => effects.push(1));
      expect(() => store.transact(abandoned(2))).toThrow('no');
      put(row(3), () => effects.push(3));
    });
    time.settle();

    expect(stored()).toEqual([1, 3]);
    expect(effects).toEqual([1, 3]);
  });

  test('that is only rehearsed gives its answer and changes nothing', () => {
    const { time, disk, store, quotas, put } = setUp();
    const effect = vi.fn();
    const size = store.rehearse(() => {
      put(row(1), effect);
      return quotas.size;
    });
    time.settle();

    expect([size, quotas.size, disk.commits]).toEqual([1, 0, 0]);
    expect(effect).not.toHaveBeenCalled();
  });

  test('is needed for any change', () => {
    const { store, quotas } = setUp();
    expect(() => quotas.put(row(1))).toThrow('no transaction is open');
    expect(() => store.afterCommit(fail)).toThrow('no transaction is open');
    expect(quotas.size).toBe(0);
  });
});

describe('a commit', () => {
  test('comes after follow-ups, and before effects and replies', async () => {
    const { time, disk, store, quotas } = setUp();
    const order = [];
    const note = (what) => () => order.push(what);
    quotas.watch('applied', note('applied'));
    quotas.watch('durable', note('durable'));
    disk.onWritten = note('written');
    store.transact(() => {
      store.afterCommit(note('effect'));
      store.onSuccess(note('follow-up'));
      quotas.put(row(1));
    });
    const reply = store.durable().then(note('reply'));
    await new Promise(setImmediate);
    time.settle();
    await reply;

    expect(order).toEqual(['applied', 'follow-up', 'written', 'durable', 'effect', 'reply']);
  });

  test('takes all that gathered during the one before, each row once, and keeps effects in order', () => {
    const { time, disk, listener, store, quotas, put, stored } = setUp();
    const effects = [];
    put(row(1), () => effects.push(stored()));
    while (!disk.isWriting) time.step();
    put(row(10), () => effects.push('a'));
    put(row(10, 'latest'), () => effects.push('b'));
    put(row(2), () => effects.push(stored()));
    store.transact(() => quotas.delete(1));
    time.settle();

    expect(listener.committed.mock.calls.map(([rows]) => rows)).toEqual([1, 3]);
    expect(effects).toEqual([[1], 'a', 'b', [2, 10]]);
    expect(disk.row('quotas', 10).role).toBe('latest');
  });

  test('leaves out a row that came and went, but not one that went, came and went', () => {
    const { time, listener, store, quotas, put, stored } = setUp();
    put(row(1));
    time.settle();
    store.transact(() => quotas.delete(1));
    for (const key of [1, 2]) {
      put(row(key));
      store.transact(() => quotas.delete(key));
    }
    time.settle();

    expect(listener.committed.mock.calls.map(([rows]) => rows)).toEqual([1, 1]);
    expect(stored()).toEqual([]);
  });

  test('survives an effect that throws', () => {
    const { time, listener, put } = setUp();
    const next = vi.fn();
    put(row(1), fail);
    put(row(2), next);
    time.settle();

    expect(listener.effectFailed).toHaveBeenCalledOnce();
    expect(next).toHaveBeenCalledOnce();
  });

  test('that fails is tried again, ahead of later ones', () => {
    const { time, faults, put, stored } = setUp();
    const effects = [];
    faults.failCommit = 1;
    put(row(1), () => effects.push(1));
    time.advance(200);
    put(row(2), () => effects.push(2));
    faults.failCommit = 0;
    time.advance(200);
    expect([stored(), effects]).toEqual([[], []]);

    time.advance(200);
    expect([stored(), effects]).toEqual([
      [1, 2],
      [1, 2],
    ]);
  });

  test('that keeps failing releases nothing, fails every reply and refuses further work', async () => {
    const { time, faults, listener, store, put, stored } = setUp();
    const effect = vi.fn();
    faults.failCommit = 1;
    put(row(1), effect);
    const writing = store.durable();
    time.advance(50);
    put(row(2), effect);
    const waiting = store.durable();
    time.advance(5000);
    faults.failCommit = 0;

    const cause = 'The database cannot be written: disk I/O error';
    expect(() => put(row(3), effect)).toThrow(cause);
    await Promise.all(
      [writing, waiting, store.durable()].map((reply) => expect(reply).rejects.toThrow(cause)),
    );
    time.advance(5000);
    expect(listener.failed).toHaveBeenCalledOnce();
    expect(effect).not.toHaveBeenCalled();
    expect(stored()).toEqual([]);
  });

  test('is needed even for an effect alone, so a server that has been replaced sends nothing', () => {
    const { time, listener, open, store } = setUp();
    const effect = vi.fn();
    open();
    store.transact(() => store.afterCommit(effect));
    time.advance(5000);

    expect(effect).not.toHaveBeenCalled();
    expect(listener.failed.mock.calls[0][0].message).toMatch('another server has taken over');
  });

  test('that is far behind holds up background work until it is under way', () => {
    const { time, listener, store, put } = setUp();
    for (let key = 1; key <= 2000; key++) put(row(key));
    expect(store.isBehind).toBe(true);

    time.step();
    expect(store.isBehind).toBe(false);
    expect(listener.drained).toHaveBeenCalledOnce();
  });
});

test('rows are loaded, and taken, in key order across pages and gaps', async () => {
  const { time, open, put } = setUp();
  const keys = [...Array.from({ length: 200 }, (_, i) => 900 + i), 5000, 70_000];
  for (const key of keys.toReversed()) put(row(key));
  time.settle();
  const next = open();
  await next.load();

  const { quotas } = next.tables;
  expect(quotas.all()).toEqual(keys.map((key) => row(key)));
  expect(quotas.take(2, 1099)).toEqual([row(5000), row(70_000)]);
  expect(quotas.takeLast(2)).toEqual([row(70_000), row(5000)]);
  expect(quotas.takeLast(1, 5000)).toEqual([row(keys.at(-3))]);
  expect(quotas.nextKey).toBe(70_001);
});
