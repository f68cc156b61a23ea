/** When a host will have room for a task, as its batch tasks end. */
import { awaits } from '../../model/hold.ts';
import { isLongRunning } from '../../model/job.ts';
import { combine, covers, leastOfEach, NO_ROOM, type Room, type Usage } from '../../model/room.ts';
import { NONE, type Task } from '../../model/task.ts';
import type { End } from '../state/estimates.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Ledger } from '../state/ledger.ts';

/** Room that will come free. */
export interface Freed {
  readonly need: Room;
  readonly gpus: readonly number[];
  readonly expectedMs: number;
}

export interface Ending extends Freed, End {
  readonly task: Task;
}

/** A host from `fromMs` on: what is in use then, and what will come free, the soonest first. */
export interface Outlook<F extends Freed = Ending> {
  readonly entry: HostEntry;
  readonly fromMs: number;
  readonly usage: Usage;
  readonly endings: readonly F[];
}

/** Room for one more task on a host. */
export interface Opening<F extends Freed = Ending> {
  readonly entry: HostEntry;
  readonly atMs: number;
  /** What must end first, also for the host's earlier openings. */
  readonly awaited: readonly F[];
}

export const gpusFor = ({ host }: HostEntry, usage: Usage, { gpu }: Room): readonly number[] =>
  gpu > 0 ? usage.chooseGpus(host, gpu) : NONE;

/** A quick test that never says no wrongly. */
export const mayOpen = ({ offer, ending }: HostEntry, need: Room): boolean =>
  covers(offer, need) || (ending.places > 0 && covers(combine(offer, ending, 1), need));

/** Preemptions that are under way count as done. */
export function outlookOn(ledger: Ledger, entry: HostEntry, nowMs: number): Outlook {
  const usage = entry.usage.copy();
  const endings: Ending[] = [];
  const preemptions = entry.holds.filter(({ kind }) => kind === 'preemption');
  for (const task of entry.ending.places + preemptions.length > 0 ? ledger.tasksOn(entry) : []) {
    const { config, gpus } = task;
    const { need } = ledger.demandOf(config);
    if (preemptions.some((hold) => awaits(hold, task))) usage.add(need, gpus, -1);
    else if (!isLongRunning(config.spec)) {
      const { startMs, expectedMs, certainMs, isOverdue, isGuess } = ledger.estimates.endOf(
        task,
        nowMs,
      );
      endings.push({ task, need, gpus, startMs, expectedMs, certainMs, isOverdue, isGuess });
    }
  }
  for (const { config } of preemptions) {
    const { need } = ledger.demandOf(config);
    usage.add(need, gpusFor(entry, usage, need), 1);
  }
  return { entry, fromMs: nowMs, usage, endings: endings.sort(bySoonest) };
}

export const bySoonest = (a: Freed, b: Freed): number => a.expectedMs - b.expectedMs;

/** Up to `most` openings, the soonest first, that leave `kept` free. Only room is looked at. */
export function openingsIn<F extends Freed>(
  { entry, fromMs, usage: start, endings }: Outlook<F>,
  need: Room,
  most: number,
  kept: Room = NO_ROOM,
): Opening<F>[] {
  const openings: Opening<F>[] = [];
  const usage = start.copy();
  const left = endings.slice();
  const awaited: F[] = [];
  for (let atMs = fromMs; openings.length < most; ) {
    const free = usage.roomOn(entry.host);
    const room = kept === NO_ROOM ? free : combine(free, kept, -1);
    if (covers(room, need)) {
      openings.push({ entry, atMs, awaited: awaited.slice() });
      usage.add(need, gpusFor(entry, usage, need), 1);
      continue;
    }
    const next = left.length === 0 ? -1 : firstWithAny(left, combine(need, room, -1));
    if (next < 0) break;
    const ending = left.splice(next, 1)[0]!;
    usage.add(ending.need, ending.gpus, -1);
    awaited.push(ending);
    atMs = Math.max(atMs, ending.expectedMs);
  }
  return openings;
}

/** A task that has none of what is short is not waited for. */
function firstWithAny(endings: readonly Freed[], short: Room): number {
  return endings.findIndex(({ need }) => !covers(NO_ROOM, leastOfEach(short, need)));
}
