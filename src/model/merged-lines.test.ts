import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MergedLines } from './merged-lines.ts';

const bytes = (text: string) => Buffer.from(text, 'latin1');

test('each source can be taken out again byte for byte, however the chunks fall', () => {
  const text = fc.string({ unit: fc.constantFrom('a', '\n', '\r', '\xe9', '\0', '$&') });
  const chunks = fc.array(fc.tuple(fc.nat(2), text));
  fc.assert(
    fc.property(chunks, (given) => {
      const lines = new MergedLines((source) => `${source}|`, Infinity);
      const parts = given.map(([source, chunk]) => lines.add(source, bytes(chunk)));
      const merged = Buffer.concat([...parts, ...[0, 1, 2].map((each) => lines.end(each))]);
      for (const source of [0, 1, 2]) {
        const own = merged
          .toString('latin1')
          .split(/(?<=\n)/)
          .flatMap((line) => (line.startsWith(`${source}|`) ? line.slice(2) : []));
        const all = given.flatMap(([from, chunk]) => (from === source ? chunk : [])).join('');
        expect(own.join('')).toBe(all.replace(/[^\n]$/, '$&\n'));
      }
    }),
    { seed: 1 },
  );
});

test('a line too long to hold is broken only where another source cuts in', () => {
  const lines = new MergedLines((source) => `${source}|`, 2);
  const chunks = [
    [0, 'abc'],
    [0, 'def\nghi'],
    [1, 'x\n'],
    [0, 'j\n'],
  ] as const;
  const merged = chunks.map(([source, chunk]) => lines.add(source, bytes(chunk))).join('');
  expect(merged).toBe('0|abcdef\n0|ghi\n1|x\n0|j\n');
});
