const VALUE_BYTES = 40;
const BYTES_PER_CHARACTER = 2;
/** A part this large is remembered too, so a new object that holds it is quick to measure. */
const LARGE_BYTES = 4096;

const known = new WeakMap<object, number>();

function sizeOf(value: unknown): number {
  if (typeof value === 'string') return VALUE_BYTES + BYTES_PER_CHARACTER * value.length;
  if (typeof value !== 'object' || value === null) return VALUE_BYTES;
  let bytes = known.get(value);
  if (bytes !== undefined) return bytes;
  bytes = VALUE_BYTES;
  if (Array.isArray(value)) for (const item of value) bytes += sizeOf(item);
  else for (const key in value) bytes += key.length + sizeOf(value[key as keyof object]);
  if (bytes >= LARGE_BYTES) known.set(value, bytes);
  return bytes;
}

/** Roughly the bytes that a piece of JSON takes in memory, erring high. It must never change. */
export function heapSizeOf(value: object | undefined): number {
  if (!value) return 0;
  let bytes = known.get(value);
  if (bytes === undefined) known.set(value, (bytes = sizeOf(value)));
  return bytes;
}
