/** A healthy task is not stopped for a successor that would have nowhere to go. */
import type { Config, Task } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { fitsOn } from '../state/fit.ts';
import type { HostEntry } from '../state/host-entry.ts';
import { Budgets } from '../planning/budgets.ts';
import { hasAnyVictim, slotOn } from '../planning/slot.ts';
import { homeFor } from '../tasks/homes.ts';
import type { Wait } from './wait.ts';

/** Hosts that have not opened since this tick are known to have no room for the configuration. */
const fullAt = new WeakMap<Config, number>();

/** Undefined if, with `task` gone, one of `config` would fit somewhere or could preempt its way in. */
export function untilRoom(cluster: Cluster, task: Task, config: Config): Wait | undefined {
  const { store, tables, ledger, settings, clock } = cluster;
  const demand = ledger.demandOf(config);
  const budgets = new Budgets(cluster);
  const home = homeFor(cluster, config, task.instance);
  const couldPreempt = hasAnyVictim(cluster, config);
  let untilMs: number | undefined;
  const onProtected = (): number => (untilMs = clock.now() + settings.preemptionSearchIntervalMs);
  const hasRoom = (hosts: readonly HostEntry[]): boolean => {
    const circumstances = { siblings: ledger.siblingsOf(config.job), budgets, onProtected };
    return (
      hosts.some((entry) => fitsOn(ledger, entry, config)) ||
      (couldPreempt && hosts.some((entry) => slotOn(cluster, config, entry, circumstances)))
    );
  };

  const fits = store.rehearse(() => {
    tables.tasks.put({ ...task, status: 'KILLED' });
    if (hasRoom([ledger.host(home ?? task.host!)!])) return true;
    const since = fullAt.get(config) ?? -1;
    return home === undefined && hasRoom(ledger.hosts().filter(({ openedAt }) => openedAt > since));
  });
  if (fits) return undefined;
  if (home === undefined && !demand.hasLimit && untilMs === undefined)
    fullAt.set(config, ledger.tick);
  const reason = home ? `it keeps to ${home}` : cluster.nearestFit.pendingReason(ledger, config);
  return { kind: 'room', detail: `its successor would have nowhere to go (${reason})`, untilMs };
}
