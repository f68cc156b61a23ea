import type { Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { couldEverHold } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';

/** More silent hosts than both of these are more likely a network fault than dead machines. */
const OUTAGE_HOSTS = 2;
const OUTAGE_SHARE = 0.3;

export type OutageGuard = (task: Task, host: HostEntry, nowMs: number) => boolean;

/**
 * Decides whether to give up on a task whose host is silent. Until then the task may well be
 * running, and it is kept if the host returns.
 */
export function outageGuard({ ledger, settings }: Cluster): OutageGuard {
  let turn: { readonly host: HostEntry; readonly untilMs: number } | undefined;
  return (task, host, nowMs) => {
    const demand = ledger.demandOf(task.config);
    const hasAnywhereToGo = ledger
      .eligible(demand)
      .some((seat) => couldEverHold(ledger.atSeat(seat), demand));
    if (!hasAnywhereToGo) return false;

    const silent = ledger.hostCount - ledger.links.up;
    if (silent <= OUTAGE_HOSTS || silent <= OUTAGE_SHARE * ledger.hostCount) return true;
    if (!turn || nowMs >= turn.untilMs) turn = { host, untilMs: nowMs + settings.outagePaceMs };
    return turn.host === host;
  };
}
