/** Says once where a waiting job stands, and again only when that has changed much. */
import { MINUTE } from '../../model/clock.ts';
import type { QueueEntry } from '../../protocol/queue.ts';
import { printableData } from '../printable.ts';
import { placeLine } from '../views/queue.ts';

/** An expected start has moved much if by more than both this and a share of the wait. */
const LEAST_MOVE_MS = MINUTE;
const LEAST_MOVE_SHARE = 0.25;

function hasChanged(said: QueueEntry, entry: QueueEntry, nowMs: number): boolean {
  const [before, after] = [said.expectedStart, entry.expectedStart];
  const isPromiseNew = entry.startsBy !== null && said.startsBy === null;
  const isPromiseGone =
    said.startsBy !== null &&
    (entry.startsBy === null ||
      Date.parse(entry.startsBy) > Date.parse(said.startsBy) + LEAST_MOVE_MS);
  if (isPromiseNew || isPromiseGone) return true;
  if (before === null || after === null) return before !== after;
  const leftMs = Math.max(Date.parse(before), Date.parse(after)) - nowMs;
  const movedMs = Math.abs(Date.parse(after) - Date.parse(before));
  return movedMs > Math.max(LEAST_MOVE_MS, LEAST_MOVE_SHARE * leftMs);
}

/** The result takes the job's entry each time that it is read, and gives the lines to print. */
export function queueNews(): (entry: QueueEntry | undefined, nowMs?: number) => string[] {
  let said: QueueEntry | undefined;
  return (entry, nowMs = Date.now()) => {
    if (!entry || (said && !hasChanged(said, entry, nowMs))) return [];
    said = entry;
    return [placeLine(printableData(entry), nowMs)];
  };
}
