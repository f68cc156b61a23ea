const VALUE_BYTES = 40;
const BYTES_PER_CHARACTER = 2;

function sizeOf(value: unknown): number {
  if (typeof value === 'string') return VALUE_BYTES + BYTES_PER_CHARACTER * value.length;
  if (typeof value !== 'object' || value === null) return VALUE_BYTES;
  let bytes = VALUE_BYTES;
  if (Array.isArray(value)) for (const item of value) bytes += sizeOf(item);
  else for (const [key, item] of Object.entries(value)) bytes += key.length + sizeOf(item);
  return bytes;
}

const known = new WeakMap<object, number>();

/** Roughly the bytes that a piece of JSON takes in memory, erring high. It must never change. */
export function heapSizeOf(value: object | undefined): number {
  if (!value) return 0;
  let bytes = known.get(value);
  if (bytes === undefined) known.set(value, (bytes = sizeOf(value)));
  return bytes;
}
