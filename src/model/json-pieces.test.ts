import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseInPieces } from './json-pieces.ts';

function inPieces(json: string, pieceLength: number, parse = JSON.parse): unknown {
  const steps = parseInPieces(json, parse, pieceLength);
  let step = steps.next();
  while (!step.done) step = steps.next();
  return step.value;
}

/** As text, so that the order of keys counts too. */
function outcomeOf(parse: () => unknown): string {
  try {
    return JSON.stringify(parse());
  } catch (error) {
    return (error as Error).name;
  }
}

const agrees = (json: string, pieceLength: number): void =>
  expect(outcomeOf(() => inPieces(json, pieceLength))).toBe(outcomeOf(() => JSON.parse(json)));

test('any JSON, whole or damaged, is read as JSON.parse reads it', () => {
  const texts = fc
    .tuple(fc.jsonValue({ depthSize: 'large', maxDepth: 4 }), fc.nat(1))
    .map(([value, indent]) => JSON.stringify([value, { value }], null, indent));
  const edit = fc.tuple(fc.nat(), fc.nat(1), fc.constantFrom('', ...Array.from('[]{},:"\\ 1')));
  const property = fc.property(
    texts,
    fc.array(edit, { maxLength: 2 }),
    fc.nat(30),
    (text, edits, length) => {
      for (const [at, removed, added] of edits)
        text = Array.from(text)
          .toSpliced(at % text.length, removed, added)
          .join('');
      agrees(text, length);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

test.each([
  '[1,2,3,]',
  '[,1,2,3]',
  '[1,2,,3]',
  '[       ]',
  '[1,2,3}',
  '[[1,2,3] [4,5,6]]',
  '[[1,2,3] []]',
  '[1,2,3],4',
  '[1,2,3] 4',
  '{[1,2,3]:4}',
  '{"a":[1,2,3],"b":1,"a":2,"0":[[4,5,6]]}',
  '{"a":1,"__proto__":{"b":[1,2,3]},"c":2}',
])('%s is read alike wherever it is cut', (json) => {
  for (let length = 0; length < json.length; length++) agrees(json, length);
});

test('no piece is much longer than was asked for, however the text nests', () => {
  const names = Array.from({ length: 500 }, (_, i) => `n${i}`);
  const chain = names.slice(0, 50).reduce<unknown>((inner, name) => [name, inner], 0);
  const value = { query: { names }, lists: names.map((name) => [name]), chain };
  let longest = 0;
  const parse = (json: string): unknown => {
    longest = Math.max(longest, json.length);
    return JSON.parse(json);
  };
  expect(inPieces(JSON.stringify(value), 100, parse)).toEqual(value);
  expect(longest).toBeLessThan(220);
});
