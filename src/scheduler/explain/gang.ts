/** How much of a gang the hosts have room for. */
import { withinOf } from '../../model/gang.ts';
import { NO_ROOM, Usage } from '../../model/room.ts';
import type { Config } from '../../model/task.ts';
import { firstAllowed, groupsOf } from '../planning/groups.ts';
import { openingsIn } from '../planning/openings.ts';
import { couldEverHold, tasksThatFit } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Ledger } from '../state/ledger.ts';

/** The most members that could be together, where each host takes as many as `fitsOn` says. */
function mostTogether(
  ledger: Ledger,
  config: Config,
  hosts: readonly HostEntry[],
  fitsOn: (entry: HostEntry) => number,
): number {
  const size = ledger.instancesOf(config);
  const demand = ledger.demandOf(config);
  let most = 0;
  for (const group of groupsOf(
    config,
    hosts.map((entry) => ({ entry })),
  )) {
    const places: { entry: HostEntry }[] = [];
    for (const place of group) {
      if (places.length >= size && !demand.isLiftedByJob) break;
      for (let i = Math.min(size, fitsOn(place.entry)); i > 0; i--) places.push(place);
    }
    most = Math.max(most, firstAllowed(demand, places, size).length);
    if (most === size) break;
  }
  return most;
}

function roomOn(
  ledger: Ledger,
  config: Config,
  entry: HostEntry,
  usage: Usage,
  most: number,
): number {
  return openingsIn(
    { entry, fromMs: 0, usage, endings: [] },
    ledger.demandOf(config).need,
    most,
    NO_ROOM,
  ).length;
}

/** "in any one rack", or nothing. */
function together({ spec }: Config): string {
  const within = withinOf(spec);
  return within === undefined ? '' : ` on any one ${within}`;
}

/** Why the hosts could not hold the whole gang even if they were empty. Undefined if they could. */
export function whyGangNever(
  ledger: Ledger,
  config: Config,
  hosts: readonly HostEntry[],
): string | undefined {
  const size = ledger.instancesOf(config);
  const demand = ledger.demandOf(config);
  const most = mostTogether(ledger, config, hosts, (entry) =>
    couldEverHold(entry, demand) ? roomOn(ledger, config, entry, new Usage(), size) : 0,
  );
  if (most >= size) return undefined;
  const limits = demand.isLiftedByJob ? ' within its limits' : '';
  return `its ${size} instances must start together, and at most ${most} would fit${together(config)}${limits} even if the hosts were empty`;
}

/** Undefined if there is room for all of it now, apart from any that it holds. */
export function whyGangWaits(ledger: Ledger, config: Config): string | undefined {
  const size = ledger.instancesOf(config);
  const most = mostTogether(ledger, config, ledger.hosts(), (entry) =>
    roomOn(ledger, config, entry, entry.usage, Math.min(size, tasksThatFit(ledger, entry, config))),
  );
  if (most >= size) return undefined;
  return `Its ${size} instances start together, and there is room for ${most === 0 ? 'none' : `only ${most}`}${together(config)} now.`;
}
