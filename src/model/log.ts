import { messageOf } from './errors.ts';

/** The part of a logger that Boreal uses. */
export interface Log {
  info(facts: object, message: string): void;
  warn(facts: object, message: string): void;
  error(facts: object, message: string): void;
}

/** A warning about something that is tried again and again. It is logged once for each new cause. */
export class RepeatedWarning {
  readonly #log: Log;
  readonly #message: string;
  #cause: string | undefined;

  constructor(log: Log, message: string) {
    this.#log = log;
    this.#message = message;
  }

  raise(error: unknown): void {
    const cause = messageOf(error);
    if (cause !== this.#cause) this.#log.warn({ cause }, this.#message);
    this.#cause = cause;
  }

  /** Returns whether it had been raised. */
  withdraw(): boolean {
    const wasRaised = this.#cause !== undefined;
    this.#cause = undefined;
    return wasRaised;
  }
}
