import type { Clock } from './clock.ts';
import { Turns } from './turns.ts';

/** How long a walk over many rows may keep requests and placement waiting. */
export const SLICE_MS = 4;

/** All that have paused share a slice, or a round would last as long as they are many. */
const turnsOf = new WeakMap<Clock, Turns>();

export function pause(clock: Clock): Promise<void> {
  const turns = turnsOf.get(clock) ?? new Turns(clock, SLICE_MS);
  turnsOf.set(clock, turns);
  return new Promise((resolve) => turns.later(resolve));
}

/** Call the result between steps. Once a slice is used up it gives a pause, which is to be awaited. */
export function pacer(clock: Clock, sliceMs = SLICE_MS): () => Promise<void> | undefined {
  let startedAt = clock.elapsed();
  const rest = async (): Promise<void> => {
    await pause(clock);
    startedAt = clock.elapsed();
  };
  return () => (clock.elapsed() - startedAt < sliceMs ? undefined : rest());
}

/** Pauses between items. Undefined leaves one out, such as one that has gone meanwhile. */
export async function mapPaced<T, V>(
  clock: Clock,
  items: readonly T[],
  convert: (item: T, index: number) => V | undefined,
): Promise<V[]> {
  const results: V[] = [];
  const pace = pacer(clock);
  for (const [index, item] of items.entries()) {
    const paused = pace();
    if (paused) await paused;
    const result = convert(item, index);
    if (result !== undefined) results.push(result);
  }
  return results;
}
