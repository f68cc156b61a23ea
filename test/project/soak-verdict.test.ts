import { expect, test } from 'vitest';
import { GAUGES, judge } from '../../bench/soak/gauges.ts';

const heap = GAUGES.find(({ name }) => name === 'server heap')!;
const isLevel = (mibAt: (minute: number) => number) =>
  judge(
    Array.from({ length: 180 }, (_, i) => mibAt(i / 6)),
    heap,
  ).isLevel;

test('the soak passes what fills up and then swings, and fails a steady leak', () => {
  expect(isLevel((minute) => 40 + Math.min(minute, 10) + (minute % 5))).toBe(true);
  expect(isLevel((minute) => 50 + minute / 4)).toBe(false);
});
