/** The rules, applied to the hosts in the ledger. */
import { combine, covers, leastOfEach, mostOfEach, type Room } from '../../model/room.ts';
import type { Config } from '../../model/task.ts';
import { mayPreempt, tierRank } from '../../model/tiers.ts';
import type { Demand } from '../rules/demand.ts';
import { type HostView, NO_SIBLINGS, type Siblings } from '../rules/rule.ts';
import { gravestVetoes, passes, type Veto } from '../rules/rules.ts';
import type { HostEntry } from './host-entry.ts';
import type { Ledger } from './ledger.ts';

const NOBODY: readonly Config[] = [];

/**
 * The share of a host that is kept for system jobs. Beyond it they queue like others, or any role
 * could take every host.
 */
const SYSTEM_SHARE = 0.25;

function systemShareOf({ capacity }: HostEntry): Room {
  const share = (part: keyof Room): number => Math.ceil(capacity[part] * SYSTEM_SHARE);
  return {
    cpu: share('cpu'),
    revocableCpu: share('revocableCpu'),
    ram: share('ram'),
    disk: share('disk'),
    gpu: 0,
    ports: share('ports'),
    places: share('places'),
  };
}

/** The system jobs that have neither a task nor held room on the host, and for which it keeps room. */
export function systemJobsDue(ledger: Ledger, entry: HostEntry): readonly Config[] {
  const isHeldFor = (config: Config): boolean =>
    entry.holds.some(
      (hold) =>
        hold.kind === 'instance' &&
        hold.config.job === config.job &&
        covers(hold.need, ledger.demandOf(hold.config).need),
    );
  const isMissing = (config: Config): boolean =>
    !ledger.presenceOf(config.job)?.onHost.has(entry) && !isHeldFor(config);
  if (!ledger.systemConfigs.some(isMissing)) return NOBODY;
  let left = systemShareOf(entry);
  return ledger.systemConfigs.filter((config) => {
    const demand = ledger.demandOf(config);
    if (!covers(left, demand.need) || !couldEverHold(entry, demand)) return false;
    left = combine(left, demand.need, -1);
    return isMissing(config);
  });
}

/**
 * The waiting work that a task of this configuration must leave room for. It ignores work that it
 * outranks.
 */
export function aheadOf(ledger: Ledger, entry: HostEntry, config: Config): readonly Config[] {
  const due = ledger.systemConfigs.length > 0 ? systemJobsDue(ledger, entry) : NOBODY;
  // If those that are due left room for each other, none could start until all could.
  const system = due.some(({ job }) => job === config.job) ? NOBODY : due;
  if (system.length + entry.holds.length === 0) return NOBODY;
  const ours = ledger.demandOf(config);
  const gathering = entry.holds.flatMap((hold) => (hold.kind === 'gathering' ? hold.config : []));
  return [...new Set([...system, ...gathering])].filter((other) => {
    const theirs = ledger.demandOf(other);
    const outranks = tierRank(ours.tier) > tierRank(theirs.tier) || mayPreempt(ours, theirs);
    return other !== config && !outranks;
  });
}

/** The host as it is now, for a task of this configuration. */
export function viewNow(ledger: Ledger, entry: HostEntry, config: Config): HostView {
  let room = entry.offer;
  for (const other of aheadOf(ledger, entry, config))
    room = combine(room, ledger.demandOf(other).need, -1);
  return { host: entry.host, room, siblings: ledger.siblingsOf(config.job) };
}

export function vetoesOn(ledger: Ledger, entry: HostEntry, config: Config): readonly Veto[] {
  return gravestVetoes(ledger.demandOf(config).checks, viewNow(ledger, entry, config));
}

export function fitsOn(ledger: Ledger, entry: HostEntry, config: Config): boolean {
  const { checks } = ledger.demandOf(config);
  return entry.link === 'up' && passes(checks, viewNow(ledger, entry, config));
}

/**
 * Whether an instance's next task fits on the host where the instance has just given up `own`.
 * Work that waits there has no call on that room.
 */
export function fitsAgainOn(ledger: Ledger, entry: HostEntry, config: Config, own: Room): boolean {
  const view = viewNow(ledger, entry, config);
  const room = mostOfEach(view.room, leastOfEach(own, entry.offer));
  return entry.link === 'up' && passes(ledger.demandOf(config).checks, { ...view, room });
}

/** Whether the host could hold such a task if it were empty. By default, the job has no other tasks. */
export function couldEverHold(
  { host, capacity }: HostEntry,
  { need, checks }: Demand,
  siblings: Siblings = NO_SIBLINGS,
): boolean {
  return covers(capacity, need) && passes(checks, { host, room: capacity, siblings });
}
