import { expect, test } from 'vitest';
import type { Clock } from './clock.ts';
import { pacer } from './pacer.ts';
import { Turns } from './turns.ts';

/** An event loop in which only `work` takes time. */
function eventLoop() {
  let nowMs = 0;
  let due: (() => void)[] = [];
  const clock = { elapsed: () => nowMs, soon: (run) => void due.push(run) } as Clock;
  /** Gives how long the round took. */
  async function round(): Promise<number> {
    const [fromMs, callbacks] = [nowMs, due];
    due = [];
    for (const run of callbacks) {
      run();
      await new Promise((resolve) => setImmediate(resolve));
    }
    return nowMs - fromMs;
  }
  return { clock, round, work: (ms: number) => (nowMs += ms) };
}

test('callers go at once until the slice is used, and then tenants alternate', async () => {
  const { clock, round, work } = eventLoop();
  const turns = new Turns(clock, 10);
  const served: string[] = [];
  for (const tenant of 'aaaaaaaab') turns.take(() => served.push(tenant) && work(6), tenant);
  expect(served.join('')).toBe('aa');
  while (served.length < 9) expect(await round()).toBeLessThanOrEqual(12);
  expect(served.join('')).toBe('aaabaaaaa');
});

test('a caller that went at once and used up the slice leaves none of that round to others', async () => {
  const { clock, round, work } = eventLoop();
  const turns = new Turns(clock, 10);
  for (let i = 0; i < 2; i++) turns.take(() => work(100));
  expect([await round(), await round()]).toEqual([0, 100]);
});

test('twenty walks at once make a round no longer than one does', async () => {
  const { clock, round, work } = eventLoop();
  let steps = 0;
  async function walk(): Promise<void> {
    const pace = pacer(clock);
    for (let i = 0; i < 3; i++, steps++) {
      work(5);
      await pace();
    }
  }
  for (let i = 0; i < 20; i++) void walk();
  while (steps < 60) expect(await round()).toBeLessThanOrEqual(5);
});
