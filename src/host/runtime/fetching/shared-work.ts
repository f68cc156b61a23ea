import { addAbortListener } from 'node:events';

interface Flight<T> {
  readonly result: Promise<T>;
  readonly abandon: AbortController;
  waiting: number;
}

/** Work that many tasks want at once is done once, and given up when the last of them leaves. */
export class SharedWork<T> {
  readonly #flights = new Map<string, Flight<T>>();

  async join(
    key: string,
    signal: AbortSignal,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    signal.throwIfAborted();
    const flight = this.#flights.get(key) ?? begin(work);
    this.#flights.set(key, flight);
    flight.waiting++;
    let listener: Disposable | undefined;
    try {
      return await new Promise<T>((resolve, reject) => {
        listener = addAbortListener(signal, () => reject(signal.reason));
        flight.result.then(resolve, reject);
      });
    } finally {
      listener?.[Symbol.dispose]();
      if (--flight.waiting === 0) {
        this.#flights.delete(key);
        flight.abandon.abort();
      }
    }
  }
}

function begin<T>(work: (signal: AbortSignal) => Promise<T>): Flight<T> {
  const abandon = new AbortController();
  return { result: work(abandon.signal), abandon, waiting: 0 };
}
