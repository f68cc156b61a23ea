/** The axis of the queue's time line, which begins now. */
import type { QueueEntry } from '../../../src/protocol/queue.ts';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const STEPS_MS = [
  ...[0.25, 0.5, 1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
];
export const TICKS = 6;

export interface TimeScale {
  /** Between two ticks. */
  readonly stepMs: number;
  /** From 0 for now to 1 for the far edge. A time that is unknown, or later, is at the edge. */
  readonly placeOf: (time: string | null) => number;
}

/** Every expected start is on it. One long run must not squeeze the rest, so ends may be cut off. */
export function scaleFor(
  entries: readonly Pick<QueueEntry, 'expectedStart' | 'expectedEnd'>[],
  nowMs: number,
): TimeScale {
  const latestMs = (times: (string | null)[]): number =>
    Math.max(0, ...times.map((time) => (time ? Date.parse(time) - nowMs : 0)));
  const startMs = latestMs(entries.map(({ expectedStart }) => expectedStart));
  const endMs = latestMs(entries.map(({ expectedEnd }) => expectedEnd));
  const leastStepMs = Math.max(1.15 * startMs, Math.min(endMs, 3 * startMs)) / TICKS;
  const stepMs = STEPS_MS.find((ms) => ms >= leastStepMs) ?? Math.ceil(leastStepMs / DAY) * DAY;
  return {
    stepMs,
    placeOf: (time) =>
      time ? Math.min(1, Math.max(0, (Date.parse(time) - nowMs) / (TICKS * stepMs))) : 1,
  };
}
