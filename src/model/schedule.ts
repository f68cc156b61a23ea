/** Cron schedules: five fields or an @ form, in a named time zone. */
import { Cron } from 'croner';
import { messageOf } from './errors.ts';

export const DEFAULT_TIME_ZONE = 'UTC';

const NICKNAMES = ['@hourly', '@daily', '@midnight', '@weekly', '@monthly', '@yearly', '@annually'];
const FORM = 'write minute, hour, day, month and weekday, such as "30 2 * * MON-FRI", or @daily';

/** In these years, every date falls on every day of the week. */
const CALENDAR_CYCLE = '1970-1997';
const MAX_KNOWN_TICKS = 10_000;

export interface Schedule {
  readonly schedule?: string;
  readonly timeZone?: string;
}

/** The cron library is many times faster with a UTC offset than with a zone's name. */
const zoneOf = (timezone = DEFAULT_TIME_ZONE): { timezone: string } | { utcOffset: number } =>
  timezone === 'UTC' ? { utcOffset: 0 } : { timezone };

/**
 * Yields the ticks after a time, in order. A time of day that a clock change skips falls right
 * after the gap, and one that it repeats falls only the first time.
 */
export function* ticksAfter({ schedule, timeZone }: Schedule, afterMs: number): Generator<number> {
  if (schedule === undefined) return;
  // Given no function to call, it sets no timer and reads no clock.
  const cron = new Cron(schedule, { ...zoneOf(timeZone), sloppyRanges: true });
  for (let tick = cron.nextRun(new Date(afterMs)); tick; tick = cron.nextRun(tick)) {
    yield tick.getTime();
  }
}

/** Working out a tick can take a millisecond, and a thousand jobs may come, or fire, together. */
const knownTicks = new Map<string, { readonly afterMs: number; readonly tickMs: number }>();

export function nextTickMs(schedule: Schedule, afterMs: number): number | undefined {
  const key = `${schedule.timeZone} ${schedule.schedule}`;
  const known = knownTicks.get(key);
  if (known && known.afterMs <= afterMs && afterMs < known.tickMs) return known.tickMs;
  const [tickMs] = ticksAfter(schedule, afterMs);
  if (knownTicks.size >= MAX_KNOWN_TICKS) knownTicks.delete(knownTicks.keys().next().value!);
  if (tickMs !== undefined) knownTicks.set(key, { afterMs, tickMs });
  return tickMs;
}

/**
 * Bounded to one calendar cycle: for a schedule that never fires, the library would search to the
 * year 3000.
 */
function everComes(schedule: string): boolean {
  const pattern = schedule.startsWith('@') ? schedule : `0 ${schedule.trim()} ${CALENDAR_CYCLE}`;
  const [first] = ticksAfter({ schedule: pattern }, 0);
  return first !== undefined;
}

export function scheduleMistake(schedule: string): string | undefined {
  const count = schedule.trim().split(/\s+/).length;
  if (schedule.startsWith('@')) {
    if (!NICKNAMES.includes(schedule)) return `is not known; use one of ${NICKNAMES.join(', ')}`;
  } else if (count !== 5)
    return `has ${count === 1 ? '1 field' : `${count} fields`}, not 5; ${FORM}`;
  else if (/[:?]/.test(schedule)) return `cannot hold : or ?; ${FORM}`;
  try {
    return everComes(schedule) ? undefined : 'never comes; check the day and the month';
  } catch (error) {
    return `${messageOf(error).replace(/^CronPattern: |\.$/g, '')}; ${FORM}`;
  }
}
