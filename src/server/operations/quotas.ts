/** Reading and setting the quotas of roles. */
import { mapPaced } from '../../model/pacer.ts';
import { NO_RESOURCES, type Resources } from '../../model/resources.ts';
import type { QuotaPage, QuotaView } from '../../protocol/rest.ts';
import { viewOfAmounts } from '../../protocol/values.ts';
import { type QuotaOptions, setQuota, setWeight } from '../../scheduler/index.ts';
import { type Context, read, write } from './context.ts';
import type { PageRequest } from './paging.ts';
import { viewOfQuota } from './views.ts';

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

/** An amount that is left out becomes 0, except that a weight alone leaves the limit as it is. */
export function putQuota(
  context: Context,
  role: string,
  { weight, ...amounts }: Partial<Resources> & { readonly weight?: number },
  options?: QuotaOptions,
): Promise<QuotaView> {
  const { cluster } = context;
  const keepsLimit = weight !== undefined && Object.keys(amounts).length === 0;
  const limit = keepsLimit ? undefined : { ...NO_RESOURCES, ...amounts };
  const detail = Object.entries({ ...(limit && viewOfAmounts(limit)), ...(weight && { weight }) })
    .map((amount) => amount.join(' '))
    .join(', ');
  return write(context, { action: 'quota.set', target: role, detail }, () => {
    if (limit) setQuota(cluster, role, limit, options);
    if (weight !== undefined) setWeight(cluster, role, weight);
    return viewOfQuota(cluster, role);
  });
}
