/** The newest items of an endless list. Each keeps its index in that list. */
export class Ring<T> {
  readonly #items: T[] = [];
  readonly #capacity: number;
  #end = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** The index of the oldest item that is kept. */
  get start(): number {
    return this.#end - this.#items.length;
  }

  /** The index that the next item gets. */
  get end(): number {
    return this.#end;
  }

  at(index: number): T | undefined {
    return index >= this.start && index < this.#end
      ? this.#items[index % this.#capacity]
      : undefined;
  }

  /** Returns the oldest item, if it was dropped to make space. */
  push(item: T): T | undefined {
    const place = this.#end++ % this.#capacity;
    const evicted = this.#items[place];
    this.#items[place] = item;
    return evicted;
  }

  /** The index of the first item that passes a test which all later ones pass too, or `end`. */
  search(passes: (item: T) => boolean): number {
    let low = this.start;
    for (let high = this.#end; low < high; ) {
      const middle = Math.floor((low + high) / 2);
      if (passes(this.at(middle)!)) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
