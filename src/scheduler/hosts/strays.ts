import type { Cluster } from '../cluster.ts';
import { type Activity, NEVER } from '../work-loop.ts';
import { killStray } from './restored.ts';

/**
 * Repeats the kill of each stray until its host confirms the end, and frees taken ports when they
 * expire.
 */
export function straySweep(cluster: Cluster): Activity {
  const { ledger, store } = cluster;
  let nextMs: number | undefined;
  return (nowMs) => {
    if (ledger.withStrays.size === 0) {
      nextMs = undefined;
      return NEVER;
    }
    if (nextMs !== undefined && nowMs >= nextMs) {
      nextMs = undefined;
      store.transact(() => {
        for (const { host, link, strays } of ledger.withStrays) {
          for (const [id, { untilMs }] of strays) {
            if (untilMs === undefined) {
              if (link === 'up') killStray(cluster, host.name, id);
            } else if (untilMs <= nowMs) store.onSuccess(() => ledger.releaseStray(host.name, id));
          }
        }
      });
    }
    nextMs ??= nowMs + cluster.settings.commandRetryMs;
    return nextMs;
  };
}
