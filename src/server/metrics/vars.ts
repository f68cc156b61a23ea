/** Aurora's flat formats. */
import { SortedSet } from '../../model/sorted-set.ts';
import type { VarsFormat } from '../../protocol/metrics.ts';
import { STRIDE, type Work } from './slices.ts';
import type { Statistic, Var } from './statistic.ts';

export function* varsOf(statistics: readonly Statistic[], mostOfEach = Infinity): Iterable<Var> {
  for (const statistic of statistics) {
    let left = mostOfEach;
    for (const [name, value] of statistic.vars?.() ?? []) {
      yield [name.replace(/[^\w/.-]/g, '_'), value];
      if (--left === 0) break;
    }
  }
}

const byName = (a: Var, b: Var): number => (a[0] < b[0] ? -1 : a[0] > b[0] ? 1 : 0);

/** A name has no character that JSON would escape. */
const FORMATS = {
  text: { open: '', before: '', between: ' ', separator: '\n', close: '' },
  json: { open: '{', before: '"', between: '":', separator: ',', close: '}' },
  'pretty-json': { open: '{\n', before: '  "', between: '": ', separator: ',\n', close: '\n}' },
};

/** Of two vars with one name, the first keeps it. */
export function* sortVars(statistics: readonly Statistic[]): Work<Var[]> {
  // Sorted as they come, since one sort of them all could not be paused.
  const sorted = new SortedSet(byName);
  let seen = 0;
  for (const each of varsOf(statistics)) {
    sorted.add(each);
    if (++seen % STRIDE === 0) yield;
  }
  return sorted.take(Infinity);
}

/** Merges two sorted lists into text, in pieces. A name that is in both has the first's value. */
export function* renderVars(
  first: readonly Var[],
  second: readonly Var[],
  format: VarsFormat,
): Work<string[]> {
  const { open, before, between, separator, close } = FORMATS[format];
  const pieces: string[] = [];
  let [i, j] = [0, 0];
  while (first[i] ?? second[j]) {
    const lines: string[] = [];
    while (lines.length < STRIDE && (first[i] ?? second[j])) {
      const [a, b] = [first[i], second[j]];
      const order = a && b ? byName(a, b) : a ? -1 : 1;
      if (order <= 0) i++;
      if (order >= 0) j++;
      const [name, value] = (order <= 0 ? a : b)!;
      lines.push(`${before}${name}${between}${value}`);
    }
    pieces.push((pieces.length > 0 ? separator : '') + lines.join(separator));
    yield;
  }
  return [open, ...pieces, close];
}
