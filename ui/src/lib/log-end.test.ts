import { expect, test } from 'vitest';
import { endOf } from './log-end.ts';

const lines = (label: string, from: number, to: number) =>
  Array.from({ length: to - from }, (_, i) => `${label}${from + i}\n`).join('');

test('a process that writes much pushes no other out', () => {
  const text = `init | ready\n${lines('web  | ', 0, 3000)}`;
  expect(endOf(text, ['init', 'web'])).toBe(`init | ready\n${lines('web  | ', 2500, 3000)}`);
  expect(endOf(lines('', 0, 3000), [])).toBe(lines('', 2000, 3000));
});

test('a line that is cut says so, and keeps its label', () => {
  const kept = endOf(`a | one\nb | ${'x'.repeat(1e6)}`, ['a', 'b']);
  expect(kept).toBe(`a | one\nb | …${'x'.repeat(125_000)}`);
  expect(endOf(`${kept}y\n`, ['a', 'b'])).toBe(`a | one\nb | …${'x'.repeat(124_998)}y\n`);
});
