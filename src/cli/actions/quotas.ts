import { BorealClient } from '../../client/client.ts';
import { RESOURCE_NAMES, type ResourceName } from '../../model/resources.ts';
import { quotaRequest } from '../../protocol/rest.ts';
import { UsageError } from '../failure.ts';
import { collect } from '../iterate.ts';
import { note, type Output, show } from '../output.ts';
import { quotasView, quotaTable } from '../views/quotas.ts';
import { someOf } from '../views/words.ts';
import { parseFlag } from './flags.ts';

export async function listQuotas(output: Output): Promise<void> {
  show(output, { quotas: await collect(new BorealClient().quotas()) }, quotasView);
}

const NEEDED_BY_ALL = ['cpu', 'ram', 'disk'] as const;

const isZero = (amount: string | number | undefined): boolean =>
  Number.parseFloat(String(amount)) === 0;

/** An amount that is not given keeps its limit. */
export async function setQuota(
  role: string,
  options: Output & Partial<Record<ResourceName | 'weight', string>>,
): Promise<void> {
  const given = RESOURCE_NAMES.filter((name) => options[name] !== undefined);
  const weight = options.weight === undefined ? undefined : Number(options.weight);
  if (given.length === 0 && weight === undefined)
    throw new UsageError('give one or more of --cpu, --ram, --disk, --gpu and --weight');
  parseFlag('--weight', quotaRequest.shape.weight, weight);
  for (const name of given) parseFlag(`--${name}`, quotaRequest.shape[name], options[name]);
  const client = new BorealClient();
  const limit = given.length > 0 ? (await client.quota(role)).limit : null;
  const changes = Object.fromEntries(given.map((name) => [name, options[name]]));
  const set = await client.setQuota(role, { ...limit, ...changes, weight });
  show(options, set, (shown) => quotaTable([shown]));
  const unset = NEEDED_BY_ALL.filter((name) => !given.includes(name) && isZero(set.limit?.[name]));
  if (given.length > 0 && unset.length > 0) {
    const flags = someOf(
      unset.map((name) => `--${name}`),
      'and',
    );
    note(
      `Every task needs some ${someOf(unset, 'and')}, so none fits this quota yet; give ${flags} too.`,
    );
  }
}
