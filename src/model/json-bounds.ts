/** Bounds on JSON from outside, beyond its length. A value can take one byte to send and a hundred to hold. */
import type { Mistake } from './errors.ts';

/** No schema goes half as deep. */
export const MAX_DEPTH = 64;
export const MAX_VALUES = 250_000;
/** Of one object. No schema takes more than half as many. */
const MAX_KEYS = 2000;
/** Up to here it is cheap to parse the object, so that the refusal can say which it is. */
const MAX_KEYS_PARSED = 20_000;

export const TOO_DEEP = `it nests more than ${MAX_DEPTH} deep`;
export const TOO_MANY_VALUES = `it holds more than ${MAX_VALUES} values`;
const TOO_MANY_KEYS = `one of its objects has more than ${MAX_KEYS} keys`;

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, COLON] =
  Array.from('"\\,[]{}:', (character) => character.charCodeAt(0));

/** Why the text is too costly to parse, if it is. This takes one pass. */
export function whyTooComplex(json: string): string | undefined {
  let [values, keys, inString] = [0, 0, false];
  /** How many keys each enclosing value has so far. */
  const outer: number[] = [];
  for (let i = 0; i < json.length; i++) {
    const code = json.charCodeAt(i);
    if (code === QUOTE) inString = !inString;
    else if (inString) i += code === BACKSLASH ? 1 : 0;
    else if (code === COLON && ++keys > MAX_KEYS_PARSED) return TOO_MANY_KEYS;
    else if (code === CLOSE_LIST || code === CLOSE_OBJECT) keys = outer.pop() ?? 0;
    else if (code === COMMA || code === OPEN_LIST || code === OPEN_OBJECT) {
      if (++values > MAX_VALUES) return TOO_MANY_VALUES;
      if (code === COMMA) continue;
      if (outer.push(keys) > MAX_DEPTH) return TOO_DEEP;
      keys = 0;
    }
  }
  return undefined;
}

/** How many values there are at any depth, or else an object with too many keys to be checked. */
export function countValues(value: unknown): number | Mistake {
  if (typeof value !== 'object' || value === null) return 1;
  const keys = Array.isArray(value) ? undefined : Object.keys(value);
  if (keys && keys.length > MAX_KEYS) {
    return { path: [], message: `has ${keys.length} entries, which is too many; remove some` };
  }
  const items: unknown[] = Array.isArray(value) ? value : Object.values(value);
  let count = 1;
  for (let i = 0; i < items.length; i++) {
    const inner = countValues(items[i]);
    if (typeof inner !== 'number') return { ...inner, path: [keys?.[i] ?? i, ...inner.path] };
    count += inner;
  }
  return count;
}
