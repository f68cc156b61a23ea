const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null;

/** Whether two JSON values mean the same. The order of keys does not matter. */
export function sameJson(a: unknown, b: unknown): boolean {
  if (a === b || !isObject(a) || !isObject(b)) return a === b;
  if (Array.isArray(a) || Array.isArray(b)) {
    const areAlike = Array.isArray(a) && Array.isArray(b) && a.length === b.length;
    return areAlike && a.every((item, i) => sameJson(item, b[i]));
  }
  return [...Object.keys(a), ...Object.keys(b).filter((key) => !Object.hasOwn(a, key))].every(
    (key) => sameJson(own(a, key), own(b, key)),
  );
}

const own = (object: Record<string, unknown>, key: string): unknown =>
  Object.hasOwn(object, key) ? object[key] : undefined;
