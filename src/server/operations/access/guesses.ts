/** Slows the guessing of imported passwords. A random token is too long to guess. */
import { type Clock, MINUTE } from '../../../model/clock.ts';
import { Refusal } from '../../../model/errors.ts';
import { tally } from '../../../model/maps.ts';

const MAX_WRONG_PER_MINUTE = 10;
const MAX_COUNTED = 100_000;

/** Counted by login and address, so that a guesser elsewhere locks nobody out. */
export class Guesses {
  readonly #clock: Clock;
  readonly #wrong = new Map<string, number>();
  #sinceMs = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /**
   * Beyond the limit it throws even for a right guess, or the answers would still reveal the
   * password.
   */
  note(login: string, address: string | undefined, isRight: boolean): void {
    const nowMs = this.#clock.now();
    if (Math.abs(nowMs - this.#sinceMs) >= MINUTE || this.#wrong.size >= MAX_COUNTED) {
      this.#wrong.clear();
      this.#sinceMs = nowMs;
    }
    // In `CLIENT via STANDBY` the first address can be forged, so the last is used.
    const key = `${login} ${address?.split(' ').at(-1)}`;
    if ((this.#wrong.get(key) ?? 0) >= MAX_WRONG_PER_MINUTE) {
      throw new Refusal(
        'too-many',
        `Too many wrong passwords for ${login}; try again in a minute.`,
      );
    }
    if (!isRight) tally(this.#wrong, key);
  }
}
