import type { Clock } from './clock.ts';
import { ensure } from './maps.ts';
import { Turns } from './turns.ts';

/** How long a walk over many rows may keep requests and placement waiting. */
export const SLICE_MS = 4;

/**
 * All paused walks share one slice, so that a round of the event loop does not grow with their
 * number.
 */
const turnsOf = new WeakMap<Clock, Turns>();

const turnsOn = (clock: Clock): Turns => ensure(turnsOf, clock, () => new Turns(clock, SLICE_MS));

export function pause(clock: Clock): Promise<void> {
  return new Promise((resolve) => turnsOn(clock).later(resolve));
}

/** For costly work that follows a commit: all who waited for that commit go on in one round. */
export function inTurn<T>(clock: Clock, work: () => T): Promise<T> {
  return new Promise((resolve) => turnsOn(clock).take(() => resolve((async () => work())())));
}

/**
 * Call the result between steps. Once the slice is used up it returns a promise, which must be
 * awaited.
 */
export function pacer(clock: Clock, sliceMs = SLICE_MS): () => Promise<void> | undefined {
  let startedAt = clock.elapsed();
  const rest = async (): Promise<void> => {
    await pause(clock);
    startedAt = clock.elapsed();
  };
  return () => (clock.elapsed() - startedAt < sliceMs ? undefined : rest());
}

/**
 * Maps the items, pausing between them. An undefined result is left out, as for an item deleted
 * meanwhile.
 */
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
