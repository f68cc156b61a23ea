import { basename, relative, resolve } from 'node:path';
import { DAY, HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { printable } from '../printable.ts';

export function number(n: number): string {
  return String(n).replace(/\B(?=(\d{3})+$)/g, ',');
}

export function plural(n: number, noun: string): string {
  return `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
}

/** `a, b or c`; a long list is cut short. */
export function someOf(words: readonly string[], last: 'and' | 'or', most = 5): string {
  const shown =
    words.length > most ? [...words.slice(0, most), `${number(words.length - most)} more`] : words;
  return shown.length > 1
    ? `${shown.slice(0, -1).join(', ')} ${last} ${shown.at(-1)}`
    : shown.join();
}

/** Instance ranges, cut short if there are many. */
export function someRanges(ranges: string): string {
  const parts = ranges.split(',');
  return parts.length > 8 ? `${parts.slice(0, 8).join(',')},…` : ranges;
}

/** A length of time, as roughly as a person would say it. */
export function span(ms: number): string {
  if (ms < 10 * SECOND) return `${(Math.max(0, ms) / SECOND).toFixed(1)}s`;
  if (ms < 2 * MINUTE) return `${Math.floor(ms / SECOND)}s`;
  if (ms < 2 * HOUR) return `${Math.floor(ms / MINUTE)}m`;
  return ms < 2 * DAY ? `${Math.floor(ms / HOUR)}h` : `${Math.floor(ms / DAY)}d`;
}

/** `in 5m`, or `5m ago`. */
export function fromNow(time: string): string {
  const ms = Date.parse(time) - Date.now();
  return ms > 0 ? `in ${span(ms)}` : `${span(-ms)} ago`;
}

/** `2026-03-29 02:30:00`, as the clocks of a time zone show it. */
export function timeIn(timeZone: string | undefined, time: string): string {
  // Sweden writes dates as ISO 8601 does.
  return new Date(time).toLocaleString('sv-SE', { timeZone });
}

export const localTime = (time: string): string => timeIn(undefined, time);

/** A size, to about three digits. */
export function bytes(count: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.max(
    0,
    units.findLastIndex((_, i) => count >= 1024 ** i),
  );
  const amount = count / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 10 ? 1 : 0)}${units[power]}`;
}

/** One word as it can be typed into a shell, in quotes only if it needs them. */
export function typedWord(word: string): string {
  return /^[\w@:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** A path as it can be typed into a shell in this directory. */
export function typedPath(path: string): string {
  const near = relative('.', path);
  return typedWord(printable(near.startsWith('..') ? resolve(path) : near));
}

/** A command to suggest, spelt the way this one was started: a checkout has no `boreal`. */
export function command(rest: string): string {
  const script = process.argv[1] ?? 'boreal';
  if (basename(script) !== 'boreal') return `node ${typedPath(script)} ${rest}`;
  return `${script.includes('node_modules/.bin/') ? 'npx boreal' : 'boreal'} ${rest}`;
}
