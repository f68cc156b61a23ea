import { RESOURCE_NAMES } from '../../model/resources.ts';
import type { QuotaView } from '../../protocol/rest.ts';
import { partOf, rounded } from './amounts.ts';
import { table } from './style.ts';

export function quotaTable(quotas: readonly QuotaView[]): string[] {
  const isWeighted = quotas.some(({ weight }) => weight !== 1);
  const rows = quotas.map(({ role, limit, used, unmetered, weight }) => [
    role,
    ...RESOURCE_NAMES.map((name) => {
      if (limit) return partOf(used, limit, name);
      return name === 'gpu' && !used.gpu ? '' : `${rounded(used[name])} of unlimited`;
    }),
    unmetered.cpu > 0 ? `${unmetered.cpu} cpu, ${rounded(unmetered.ram)} ram` : '',
    isWeighted ? String(weight) : '',
  ]);
  return table(rows, ['ROLE', 'CPU', 'RAM', 'DISK', 'GPU', 'OUTSIDE QUOTA', 'WEIGHT']);
}

export function quotasView({ quotas }: { quotas: QuotaView[] }): string[] {
  return quotas.length > 0 ? quotaTable(quotas) : ['No role has a quota or a job yet.'];
}
