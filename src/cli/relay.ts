/** Passes on what a task wrote. */
import { once } from 'node:events';
import { printableOutput } from './printable.ts';

const draining = new Map<NodeJS.WriteStream, Promise<unknown>>();

/** Waits while the reader is behind. */
export async function write(to: NodeJS.WriteStream, chunk: string | Uint8Array): Promise<void> {
  if (to.write(chunk)) return;
  // One listener serves all who wait.
  const drained = draining.get(to) ?? once(to, 'drain').finally(() => draining.delete(to));
  draining.set(to, drained);
  await drained;
}

/**
 * A pipe or a file gets the bytes unchanged. A terminal gets text with control characters escaped.
 */
export function relayTo(to: NodeJS.WriteStream): (bytes: Uint8Array) => Promise<void> {
  const decoder = new TextDecoder();
  return (bytes) =>
    write(to, to.isTTY ? printableOutput(decoder.decode(bytes, { stream: true })) : bytes);
}
