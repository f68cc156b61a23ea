import type { Cancel, Clock } from '../../model/clock.ts';
import { SortedSet } from '../../model/sorted-set.ts';

export const START_MS = Date.UTC(2030, 0, 1);
const MAX_STEPS_AT_ONE_INSTANT = 100_000;

interface Event {
  readonly atMs: number;
  readonly order: number;
  readonly inFlight: boolean;
  readonly run: () => void;
}

/** The one queue of everything that will happen. Time moves only when it is stepped. */
export class VirtualTime {
  nowMs: number;
  /** Messages, commits and work that are under way, as opposed to timers. */
  inFlight = 0;
  afterStep: () => void = () => {};
  readonly #events = new SortedSet<Event>((a, b) => a.atMs - b.atMs || a.order - b.order);
  #order = 0;
  #stepsAtThisInstant = 0;

  constructor(startMs = START_MS) {
    this.nowMs = startMs;
  }

  timer(delayMs: number, run: () => void): Cancel {
    const event = this.#add(delayMs, false, run);
    return () => this.#events.delete(event);
  }

  /** Something that `settle` waits for. */
  send(delayMs: number, run: () => void): void {
    this.inFlight++;
    this.#add(delayMs, true, run);
  }

  /** Runs the next event, unless it comes after `untilMs`. */
  step(untilMs = Infinity): boolean {
    const event = this.#events.first();
    if (!event || event.atMs > untilMs) return false;
    this.#events.delete(event);
    if (event.inFlight) this.inFlight--;
    if (event.atMs > this.nowMs) this.#stepsAtThisInstant = 0;
    if (++this.#stepsAtThisInstant > MAX_STEPS_AT_ONE_INSTANT) {
      throw new Error('Something is spinning: time no longer moves');
    }
    this.nowMs = Math.max(this.nowMs, event.atMs);
    event.run();
    this.afterStep();
    return true;
  }

  settle(): void {
    const deadlineMs = this.nowMs + 3_600_000;
    while (this.inFlight > 0) {
      if (!this.step(deadlineMs)) throw new Error('Still busy after an hour');
    }
  }

  advance(ms: number): void {
    const untilMs = this.nowMs + ms;
    while (this.step(untilMs));
    this.nowMs = untilMs;
  }

  /** Runs nothing. What falls due meanwhile runs late, at the next steps. */
  skipTo(atMs: number): void {
    this.nowMs = atMs;
  }

  /**
   * The clock of one process, whose timers die with it. Each reading of `elapsed` costs `workMs`,
   * so that long work is cut into slices as it is on a real machine.
   */
  clock(isAlive: () => boolean = () => true, workMs = 0.01): Clock {
    let elapsedMs = 0;
    const ifAlive = (run: () => void) => (): void => {
      if (isAlive()) run();
    };
    return {
      now: () => this.nowMs,
      elapsed: () => (elapsedMs += workMs),
      after: (delayMs, run) => this.timer(delayMs, ifAlive(run)),
      soon: (run) => this.send(0, ifAlive(run)),
    };
  }

  #add(delayMs: number, inFlight: boolean, run: () => void): Event {
    const event = { atMs: this.nowMs + Math.ceil(delayMs), order: this.#order++, inFlight, run };
    this.#events.add(event);
    return event;
  }
}
