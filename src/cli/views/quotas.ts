import { RESOURCE_NAMES } from '../../model/resources.ts';
import type { Amounts, QuotaView } from '../../protocol/rest.ts';
import { partOf, rounded } from './amounts.ts';
import { table } from './style.ts';

function briefly({ cpu, ram, gpu }: Amounts): string {
  return cpu > 0 ? `${cpu} cpu, ${rounded(ram)} ram${gpu > 0 ? `, ${gpu} gpu` : ''}` : '';
}

export function quotaTable(quotas: readonly QuotaView[]): string[] {
  const isWeighted = quotas.some(({ weight }) => weight !== 1);
  const rows = quotas.map(({ role, limit, used, beyond, borrowed, unmetered, weight }) => [
    role,
    ...RESOURCE_NAMES.map((name) => {
      if (limit) return partOf(used, limit, name);
      return name === 'gpu' && !used.gpu ? '' : `${rounded(used[name])} of unlimited`;
    }),
    ...[beyond, borrowed, unmetered].map(briefly),
    isWeighted ? String(weight) : '',
  ]);
  return table(rows, [
    'ROLE',
    'CPU',
    'RAM',
    'DISK',
    'GPU',
    'BEYOND QUOTA',
    'BORROWED NOW',
    'OUTSIDE QUOTA',
    'WEIGHT',
  ]);
}

export function quotasView({ quotas }: { quotas: QuotaView[] }): string[] {
  return quotas.length > 0 ? quotaTable(quotas) : ['No role has a quota or a job yet.'];
}
