/** Merges several logs into one, each line after the label of its source. Lines stay bytes. */

/** As latin1, each byte is one character and comes back unchanged. */
const asCharacters = (bytes: Uint8Array): string => Buffer.from(bytes).toString('latin1');

export class MergedLines {
  /** The source whose line has been passed on only in part. If another cuts in, the line breaks. */
  open: number | undefined;
  readonly #labelOf: (source: number) => string;
  readonly #maxHeldBytes: number;
  readonly #held = new Map<number, string>();

  /** A partial line is buffered until it ends or grows beyond `maxHeldBytes`. */
  constructor(labelOf: (source: number) => string, maxHeldBytes: number) {
    this.#labelOf = labelOf;
    this.#maxHeldBytes = maxHeldBytes;
  }

  heldBytes(source: number): number {
    return this.#held.get(source)?.length ?? 0;
  }

  add(source: number, chunk: Uint8Array): Buffer {
    const text = (this.#held.get(source) ?? '') + asCharacters(chunk);
    const unfinished = chunk.includes(0x0a) ? text.slice(text.lastIndexOf('\n') + 1) : text;
    const held = unfinished.length > this.#maxHeldBytes ? '' : unfinished;
    this.#held.set(source, held);
    return this.#pass(source, text.slice(0, text.length - held.length));
  }

  /** Passes on what is held, and leaves its line open. */
  flush(source: number, ending = ''): Buffer {
    const held = this.#held.get(source) ?? '';
    this.#held.delete(source);
    return this.#pass(source, held || this.open === source ? held + ending : '');
  }

  /** Passes on what is held, and ends its line. */
  end(source: number): Buffer {
    return this.flush(source, '\n');
  }

  #pass(source: number, text: string): Buffer {
    if (text === '') return Buffer.alloc(0);
    const label = asCharacters(Buffer.from(this.#labelOf(source)));
    const cutIn = this.open === undefined ? '' : '\n';
    const start = this.open === source ? '' : cutIn + label;
    this.open = text.endsWith('\n') ? undefined : source;
    return Buffer.from(start + text.replace(/\n(?!$)/g, () => `\n${label}`), 'latin1');
  }
}
