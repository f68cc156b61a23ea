import { staysOnHost } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { covers, mostOfEach, NO_ROOM } from '../../model/room.ts';
import type { Config, Task } from '../../model/task.ts';
import { fitsOn } from '../state/fit.ts';
import type { Ledger } from '../state/ledger.ts';

/** Tells whether another host has room for a task. It remembers its answers, so make one for each search. */
export function roomElsewhere(ledger: Ledger): (task: Task) => boolean {
  const most = ledger.hosts().reduce((room, { offer }) => mostOfEach(room, offer), NO_ROOM);
  const known = new Map<Config, string[]>();

  /** Two are enough, since at most one of them is the task's own. */
  function twoHostsFor(config: Config): string[] {
    const demand = ledger.demandOf(config);
    const found: string[] = [];
    if (staysOnHost(config.spec) || !covers(most, demand.need)) return found;
    for (const seat of ledger.eligible(demand)) {
      if (!ledger.columns.covers(seat, demand.need)) continue;
      const entry = ledger.atSeat(seat);
      if (fitsOn(ledger, entry, config) && found.push(entry.host.name) === 2) break;
    }
    return found;
  }
  return ({ config, host }) => ensure(known, config, twoHostsFor).some((other) => other !== host);
}
