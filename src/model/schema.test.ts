import { expect, test } from 'vitest';
import { z } from 'zod';
import { fields, likelyMeant, mistakesOf } from './schema.ts';

const KNOWN = ['ram', 'cpu', 'gpu', 'command', 'maxFailures'];

test.each([
  ['comand', 'command'],
  ['rma', 'ram'],
  ['CPU', 'cpu'],
  ['max_failures', 'maxFailures'],
  ['colour', undefined],
])('%s was likely meant as %s', (typed, meant) => {
  expect(likelyMeant(typed, KNOWN)).toBe(meant);
});

test('each unknown field is a mistake of its own, with its own fix', () => {
  const schema = fields({ ram: z.any().optional(), cpu: z.any().optional() }, { memory: 'ram' });
  expect(mistakesOf(schema.safeParse({ memory: 1, cpus: 1, constructor: 1 }).error)).toEqual([
    { path: ['memory'], message: 'unknown field; did you mean ram?' },
    { path: ['cpus'], message: 'unknown field; did you mean cpu?' },
    { path: ['constructor'], message: 'unknown field; use one of ram, cpu' },
  ]);
});
