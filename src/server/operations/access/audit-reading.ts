import type { AuditEntry } from '../../../model/access.ts';
import { timeOf } from '../../../model/clock.ts';
import type { AuditPage, AuditQuery, AuditView } from '../../../protocol/access.ts';
import { type Context, read } from '../context.ts';
import { pageOf } from '../paging.ts';
import { authorize } from './caller.ts';

/** Newest first. */
export function listAudit({ cluster, caller }: Context, query: AuditQuery): Promise<AuditPage> {
  const { audit } = cluster.tables;
  const { actor, role, target, action, after = 0 } = query;
  const view = ({ key, atMs, ...entry }: AuditEntry): AuditView | undefined => {
    const isWanted =
      entry.actor === (actor ?? entry.actor) &&
      entry.role === (role ?? entry.role) &&
      entry.target === (target ?? entry.target) &&
      (action === undefined || `${entry.action}.`.startsWith(`${action}.`));
    return isWanted ? { id: key, time: timeOf(atMs), ...entry } : undefined;
  };
  const take = (limit: number, beforeKey: number): AuditEntry[] =>
    audit.takeLast(limit, beforeKey || Infinity).filter(({ key }) => key > after);
  return read(cluster, async () => {
    authorize(caller, 'admin');
    const { items, next } = await pageOf(cluster, query, { take, view });
    return { entries: items, next };
  });
}
