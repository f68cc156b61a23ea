import { expect, test } from 'vitest';
import { scaleFor } from './time-scale.ts';

const at = (minutes: number) => new Date(minutes * 60_000).toISOString();

test('a run of weeks does not squeeze the starts together', () => {
  const { stepMs, placeOf } = scaleFor([{ expectedStart: at(20), expectedEnd: at(30_000) }], 0);
  expect(stepMs).toBe(600_000);
  expect([at(-5), at(30), at(30_000), null].map(placeOf)).toEqual([0, 0.5, 1, 1]);
});

test('the last start is before the edge, however far off, and no start at all still gives a scale', () => {
  const far = at(100_000);
  expect(scaleFor([{ expectedStart: far, expectedEnd: null }], 0).placeOf(far)).toBeLessThan(0.9);
  expect(scaleFor([{ expectedStart: null, expectedEnd: null }], 0).stepMs).toBe(15_000);
});
