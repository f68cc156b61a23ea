import { expect, test } from 'vitest';
import { parseJob } from './job-schema.ts';
import { whyTooComplex } from './json-bounds.ts';
import { nextTickMs, scheduleMistake } from './schedule.ts';

const many = <T>(length: number, make: (i: number) => T): T[] =>
  Array.from({ length }, (_, i) => make(i));
const keyed = (length: number, make: (i: number) => unknown): object =>
  Object.fromEntries(many(length, (i) => [`k${i}`, make(i)]));
const parse = (fields: object) => parseJob({ role: 'a', name: 'b', command: 'c', ...fields });
const waiting = (after: (i: number) => unknown[]): object => ({
  command: undefined,
  processes: many(256, (i) => ({ name: `p${i}`, command: 'c', after: after(i) })),
});

test.each([
  ['unknown fields', keyed(50_000, () => 1), /has 50003 entries/],
  ['variables', { env: keyed(50_000, () => 1) }, /has 50000 entries/],
  ['entries', { metadata: many(1000, () => keyed(50, () => 1)) }, /missing; give a key/],
  ['constraints', { constraints: keyed(1000, () => ','.repeat(999)) }, /at most 32/],
  ['values', { constraints: keyed(32, () => ({ in: many(1000, () => '') })) }, /cannot be empty/],
  ['lists', { constraints: keyed(32, () => ','.repeat(999)) }, /cannot be empty/],
  ['names', waiting(() => many(256, () => '')), /1 to 100 characters/],
  ['waits', waiting(() => many(256, (i) => `q${i}`)), /no process is named q0/],
  ['words', { kind: 'x'.repeat(1_000_000) }, /^"xxx/],
])('a job full of mistaken %s gets a short answer', (_, fields, first) => {
  const { mistakes } = parse(fields) as { mistakes: { message: string }[] };
  expect(mistakes[0]!.message).toMatch(first);
  expect(JSON.stringify(mistakes).length).toBeLessThan(50_000);
});

test('the largest job is still taken, and still held to the rules across its fields', () => {
  const values = many(1000, (i) => `v${i}`);
  const largest = {
    ...waiting((i) => many(i, (j) => `p${j}`)),
    env: keyed(1000, String),
    metadata: many(1000, () => ({ key: 'k', value: 'v' })),
    constraints: keyed(32, () => ({ in: values, notIn: values })),
  };
  expect(parse(largest)).toHaveProperty('job');
  expect(parse({ ...largest, kind: 'cron' })).toMatchObject({ mistakes: [{ path: ['schedule'] }] });
});

test('JSON is measured before it is parsed, and what is in quotes does not count', () => {
  expect(whyTooComplex(JSON.stringify(many(130_000, () => ({}))))).toMatch(/more than 250000/);
  const objects = (key: (i: number) => string) =>
    JSON.stringify(many(60_000, (i) => ({ [key(i)]: i })));
  expect(whyTooComplex(objects((i) => `k${i}`))).toMatch(/50000 different keys/);
  expect(whyTooComplex(objects(() => 'k'))).toBeUndefined();
  expect(whyTooComplex('['.repeat(65))).toMatch(/more than 64 deep/);
  expect(whyTooComplex(JSON.stringify(['\\"[,'.repeat(300_000)]))).toBeUndefined();
});

test('a schedule that comes once in 28 years is told from one that never does', () => {
  for (let weekday = 0; weekday < 7; weekday++) {
    expect(scheduleMistake(`0 0 29 2 +${weekday}`)).toBeUndefined();
  }
  for (const never of ['0 0 31 2,4,6 *', '0 0 1 * +1#5']) {
    expect(scheduleMistake(never)).toMatch(/never comes/);
  }
});

test('a tick that is remembered is given only for the times before it', () => {
  const hours = [0.5, 0.7, 1, 0.2].map((at) => nextTickMs({ schedule: '@hourly' }, at * 3_600_000));
  expect(hours).toEqual([1, 1, 2, 1].map((at) => at * 3_600_000));
});
