/**
 * Some drivers reach all their hosts through one engine, such as Kubernetes. While that is
 * unreachable, a host's silence says nothing about the host, so no host is timed out.
 */
import type { Cluster } from '../cluster.ts';
import { hostDown } from './membership.ts';

export function engineDown(cluster: Cluster, cause: string): void {
  const { engine, ledger, clock } = cluster;
  if (engine.trouble === cause) return;
  engine.trouble = cause;
  cluster.observe({ type: 'engine', trouble: cause });
  for (const { host } of ledger.hosts()) hostDown(cluster, host.name, clock.now());
}

export function engineUp(cluster: Cluster): void {
  const { engine, clock } = cluster;
  if (engine.trouble === undefined) return;
  engine.trouble = undefined;
  engine.backAtMs = clock.now();
  cluster.observe({ type: 'engine', trouble: undefined });
}
