/** When a host will have room for a task, as its batch tasks end. */
import { awaits } from '../../model/hold.ts';
import { isLongRunning } from '../../model/job.ts';
import { combine, covers, leastOfEach, NO_ROOM, type Room } from '../../model/room.ts';
import { type Config, NONE, type Task } from '../../model/task.ts';
import type { End } from '../state/estimates.ts';
import { couldEverHold, systemAheadOf } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Ledger } from '../state/ledger.ts';

export interface Ending extends End {
  readonly task: Task;
}

/** Room for one more task on a host, once some tasks have ended. */
export interface Opening {
  readonly entry: HostEntry;
  readonly atMs: number;
  /** Includes those of the host's earlier openings. */
  readonly awaited: readonly Ending[];
}

/** The host's batch tasks, those that will end first first. Those that a preemption awaits are left out. */
export function endingsOn(ledger: Ledger, entry: HostEntry, nowMs: number): Ending[] {
  if (entry.ending.places === 0) return [];
  return ledger
    .tasksOn(entry)
    .filter((task) => !isLongRunning(task.config.spec) && !isPreempted(entry, task))
    .map((task) => ({ task, ...ledger.estimates.endOf(task, nowMs) }))
    .sort((a, b) => a.expectedMs - b.expectedMs);
}

const isPreempted = ({ holds }: HostEntry, task: Task): boolean =>
  holds.some((hold) => hold.kind === 'preemption' && awaits(hold, task));

/** A quick test that never says no wrongly. */
export const mayOpen = ({ offer, ending }: HostEntry, need: Room): boolean =>
  covers(ending.places === 0 ? offer : combine(offer, ending, 1), need);

/** Up to `most` openings, the soonest first. It does not count the job's limits. */
export function openingsOn(
  ledger: Ledger,
  entry: HostEntry,
  config: Config,
  endings: readonly Ending[],
  most: number,
): Opening[] {
  const demand = ledger.demandOf(config);
  const { need } = demand;
  if (!couldEverHold(entry, demand)) return [];
  const usage = entry.usage.copy();
  const preempting = entry.holds.filter(({ kind }) => kind === 'preemption');
  const promised = [
    ...preempting.map((hold) => hold.config),
    ...systemAheadOf(ledger, entry, config),
  ]
    .map((other) => ledger.demandOf(other).need)
    .reduce((sum, each) => combine(sum, each, 1), NO_ROOM);
  for (const task of preempting.length > 0 ? ledger.tasksOn(entry) : []) {
    if (isPreempted(entry, task)) usage.add(ledger.demandOf(task.config).need, task.gpus, -1);
  }

  const openings: Opening[] = [];
  const left = [...endings];
  const awaited: Ending[] = [];
  let atMs = ledger.clock.now();
  while (openings.length < most) {
    const room = combine(usage.roomOn(entry.host), promised, -1);
    if (covers(room, need)) {
      openings.push({ entry, atMs, awaited: [...awaited] });
      usage.add(need, need.gpu > 0 ? usage.chooseGpus(entry.host, need.gpu) : NONE, 1);
      continue;
    }
    // A task that has none of what is short is not waited for.
    const short = combine(need, room, -1);
    const needOf = ({ task }: Ending): Room => ledger.demandOf(task.config).need;
    const next = left.findIndex((each) => !covers(NO_ROOM, leastOfEach(short, needOf(each))));
    if (next < 0) break;
    const [ending] = left.splice(next, 1) as [Ending];
    usage.add(needOf(ending), ending.task.gpus, -1);
    awaited.push(ending);
    atMs = Math.max(atMs, ending.expectedMs);
  }
  return openings;
}
