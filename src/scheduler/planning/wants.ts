import { sameJson } from '../../model/equal.ts';
import type { Cluster } from '../cluster.ts';
import type { Wants } from '../driver.ts';
import { type Activity, NEVER } from '../work-loop.ts';

/**
 * Tells the driver what room is wanted, whenever that changes. It is sent after the commit, so the
 * driver gets the last launch before it hears that nothing waits.
 */
export function wants({ driver, indexes, store, tables }: Cluster): Activity {
  let told: Wants = { waiting: false, hosts: [] };
  let hosts: string[] | undefined;
  tables.holds.watch('applied', () => (hosts = undefined));
  return () => {
    if (!driver.want) return NEVER;
    const waiting = indexes.taskCounts.PENDING > 0;
    if (hosts && waiting === told.waiting) return NEVER;
    hosts ??= tables.holds.all().flatMap(({ kind, host }) => (kind === 'preemption' ? [host] : []));
    const now = { waiting, hosts };
    if (!sameJson(now, told)) store.transact(() => store.afterCommit(() => driver.want?.(now)));
    told = now;
    return NEVER;
  };
}
