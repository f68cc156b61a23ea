/** Writes one line for the operator. */
export type Say = (line: string) => void;

const MAX_REMEMBERED = 20;

/** Prints each warning once until `reset`, however often it comes up. */
export class Warnings {
  readonly #say: Say;
  readonly #said = new Set<string>();

  constructor(say: Say) {
    this.#say = say;
  }

  once(line: string): void {
    if (this.#said.has(line) || this.#said.size >= MAX_REMEMBERED) return;
    this.#said.add(line);
    this.#say(line);
  }

  reset(): void {
    this.#said.clear();
  }
}
