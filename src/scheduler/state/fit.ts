/** The veto rules, applied to the hosts in the ledger. */
import type { Config, Reservation } from '../../model/task.ts';
import { mayPreempt, tierRank } from '../../model/tiers.ts';
import type { Demand } from '../rules/demand.ts';
import type { HostEntry } from './host-entry.ts';
import type { Ledger } from './ledger.ts';
import { combine, covers, type Room } from '../../model/room.ts';
import { constraintVetoes, NO_SIBLINGS, type Veto, vetoes } from '../rules/rules.ts';

/** The room being gathered on a host, if this group must leave it alone. More important work need not. */
export function gatheringAgainst(
  ledger: Ledger,
  entry: HostEntry,
  config: Config,
): Reservation | undefined {
  return entry.reservations.find((reservation) => {
    if (reservation.kind !== 'gathering' || reservation.config === config) return false;
    const [ours, theirs] = [ledger.demandOf(config), ledger.demandOf(reservation.config)];
    return tierRank(ours.tier) <= tierRank(theirs.tier) && !mayPreempt(ours, theirs);
  });
}

/** What a task of this group could have on a host now. */
export function offerTo(ledger: Ledger, entry: HostEntry, config: Config): Room {
  const gathering = gatheringAgainst(ledger, entry, config);
  return gathering ? combine(entry.offer, ledger.demandOf(gathering.config).need, -1) : entry.offer;
}

export function vetoesOn(ledger: Ledger, entry: HostEntry, config: Config): Veto[] {
  const offer = offerTo(ledger, entry, config);
  return vetoes(entry.host, offer, ledger.demandOf(config), ledger.siblingsOf(config.job));
}

export function fitsOn(ledger: Ledger, entry: HostEntry, config: Config): boolean {
  return entry.link === 'up' && vetoesOn(ledger, entry, config).length === 0;
}

/** Whether the host could hold such a task if nothing else were running anywhere. */
export function couldEverHold(entry: HostEntry, demand: Demand): boolean {
  return (
    covers(entry.capacity, demand.need) &&
    constraintVetoes(entry.host, demand, NO_SIBLINGS).length === 0
  );
}
