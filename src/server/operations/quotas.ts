/** Reading and setting the quotas of roles. */
import { mapPaced } from '../../model/pacer.ts';
import type { Resources } from '../../model/resources.ts';
import type { QuotaPage, QuotaView } from '../../protocol/rest.ts';
import { setQuota } from '../../scheduler/index.ts';
import { type Context, read, write } from './context.ts';
import type { PageRequest } from './paging.ts';
import { viewOfAmounts, viewOfQuota } from './views.ts';

/** Every role that has a quota or a job, by name. The cursor is a position in that list. */
export function listQuotas(
  { cluster }: Context,
  { limit, cursor }: PageRequest,
): Promise<QuotaPage> {
  return read(cluster, async () => {
    const roles = [
      ...new Set([...cluster.indexes.quotas.keys(), ...cluster.accounts.roles()]),
    ].sort();
    const start = Number(cursor ?? 0);
    return {
      quotas: await mapPaced(cluster.clock, roles.slice(start, start + limit), (role) =>
        viewOfQuota(cluster, role),
      ),
      next: start + limit < roles.length ? String(start + limit) : null,
    };
  });
}

export function getQuota({ cluster }: Context, role: string): Promise<QuotaView> {
  return read(cluster, () => viewOfQuota(cluster, role));
}

export function putQuota(context: Context, role: string, limit: Resources): Promise<QuotaView> {
  const { cluster } = context;
  const detail = Object.entries(viewOfAmounts(limit))
    .map((amount) => amount.join(' '))
    .join(', ');
  return write(context, { action: 'quota.set', target: role, detail }, () => {
    setQuota(cluster, role, limit);
    return viewOfQuota(cluster, role);
  });
}
