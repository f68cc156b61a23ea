/** Cron schedules: five fields or an @ form, in a named time zone. */
import { Cron } from 'croner';
import { messageOf } from './errors.ts';

export const DEFAULT_TIME_ZONE = 'UTC';

const NICKNAMES = ['@hourly', '@daily', '@midnight', '@weekly', '@monthly', '@yearly', '@annually'];
const FORM = 'write minute, hour, day, month and weekday, such as "30 2 * * MON-FRI", or @daily';

export interface Schedule {
  readonly schedule?: string;
  readonly timeZone?: string;
}

/**
 * Yields the ticks after a time, in order. A time of day that a clock change skips falls right
 * after the gap, and one that it repeats falls only the first time.
 */
export function* ticksAfter({ schedule, timeZone }: Schedule, afterMs: number): Generator<number> {
  if (schedule === undefined) return;
  // Given no function to call, it sets no timer and reads no clock.
  const cron = new Cron(schedule, { timezone: timeZone ?? DEFAULT_TIME_ZONE, sloppyRanges: true });
  for (let tick = cron.nextRun(new Date(afterMs)); tick; tick = cron.nextRun(tick)) {
    yield tick.getTime();
  }
}

export function nextTickMs(schedule: Schedule, afterMs: number): number | undefined {
  const [first] = ticksAfter(schedule, afterMs);
  return first;
}

export function scheduleMistake(schedule: string): string | undefined {
  const count = schedule.trim().split(/\s+/).length;
  if (schedule.startsWith('@')) {
    if (!NICKNAMES.includes(schedule)) return `is not known; use one of ${NICKNAMES.join(', ')}`;
  } else if (count !== 5)
    return `has ${count === 1 ? '1 field' : `${count} fields`}, not 5; ${FORM}`;
  else if (/[:?]/.test(schedule)) return `cannot hold : or ?; ${FORM}`;
  try {
    return nextTickMs({ schedule }, 0) ? undefined : 'never comes; check the day and the month';
  } catch (error) {
    return `${messageOf(error).replace(/^CronPattern: |\.$/g, '')}; ${FORM}`;
  }
}
