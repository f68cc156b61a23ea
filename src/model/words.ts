import { SECOND } from './clock.ts';
import { formatDuration } from './units.ts';

export function counted(count: number, noun: string): string {
  // Not toLocaleString, whose first call stalls the server while it loads its tables.
  const digits = String(count).replace(/\B(?=(\d{3})+$)/g, ',');
  return `${digits} ${noun}${count === 1 ? '' : 's'}`;
}

/** Formats a wait in whole seconds, unless it is shorter than one. */
export function waitText(ms: number): string {
  return formatDuration(ms < SECOND ? ms : Math.round(ms / SECOND) * SECOND);
}
