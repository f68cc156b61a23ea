/** The two ways in which `boreal logs` prints what tasks wrote. */
import { isUtf8 } from 'node:buffer';
import type { LogOptions } from '../client/options.ts';
import { MergedLines } from '../model/merged-lines.ts';
import { MIB } from '../model/units.ts';
import type { PrintLog } from './follow/log-follower.ts';
import { printable } from './printable.ts';
import { relayTo, write } from './relay.ts';

/** For each instance, so that a log without line ends cannot fill memory. */
const MAX_HELD_BYTES = 4 * MIB;
/** The first bytes of a UTF-8 sequence, without its last. */
const START_OF_CHARACTER = /([\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})$/;

/**
 * Prints the bytes unchanged while one instance is `shown`. Once there are more, prints whole
 * lines, each after its instance's number, so that their logs can be interleaved.
 */
export function printBytes(shown: ReadonlySet<number>): PrintLog {
  const relay = relayTo(process.stdout);
  const labelOf = (instance: number): string =>
    shown.size > 1 ? `${String(instance).padStart(String(Math.max(...shown)).length)} | ` : '';
  const lines = new MergedLines(labelOf, MAX_HELD_BYTES);
  return async ({ instance }, log) => {
    try {
      for await (const chunk of log) {
        await relay(lines.add(instance, chunk));
        if (shown.size === 1) await relay(lines.flush(instance));
      }
    } finally {
      if (shown.size > 1) await relay(lines.end(instance));
    }
  };
}

/** A piece that is not UTF-8 has its bytes in `base64` as well, since `text` cannot hold them. */
export function printJson(output: LogOptions['output']): PrintLog {
  return async ({ id, instance }, log) => {
    for await (const piece of betweenCharacters(log)) {
      const base64 = isUtf8(piece) ? undefined : piece.toString('base64');
      const line = JSON.stringify({ task: id, instance, output, text: piece.toString(), base64 });
      await write(process.stdout, `${printable(line)}\n`);
    }
  };
}

/** The same bytes, in pieces that do not end in the middle of a character. */
async function* betweenCharacters(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Buffer> {
  let rest = Buffer.alloc(0);
  for await (const chunk of chunks) {
    const bytes = Buffer.concat([rest, chunk]);
    const unfinished = START_OF_CHARACTER.exec(bytes.subarray(-3).toString('latin1'))?.[0] ?? '';
    const end = bytes.length - unfinished.length;
    if (end > 0) yield bytes.subarray(0, end);
    rest = bytes.subarray(end);
  }
  if (rest.length > 0) yield rest;
}
