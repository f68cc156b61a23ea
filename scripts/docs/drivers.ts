/** The fields that some driver cannot run in full, from the tables by which the drivers refuse jobs. */
import { DRIVER_NAMES } from '../../src/model/host.ts';
import { DRIVER_FIELDS } from '../../src/server/drivers/fields.ts';
import type { AnyTable } from '../../src/server/drivers/support.ts';
import { code, table } from './markdown.ts';

function limitsIn(fields: AnyTable, prefix = ''): [field: string, manual: string][] {
  return Object.entries(fields).flatMap(([field, support]) => {
    if (support === 'yes') return [];
    if ('fields' in support) return limitsIn(support.fields, `${prefix}${field}.`);
    return [[prefix + field, support.manual]];
  });
}

export function driverTable(): string {
  const limits = DRIVER_NAMES.map((name) => new Map(limitsIn(DRIVER_FIELDS[name].FIELDS)));
  const fields = [...new Set(limits.flatMap((each) => [...each.keys()]))].sort();
  // A limit on a group, such as `healthCheck`, holds for the fields inside it.
  const cell = (of: Map<string, string>, field: string): string =>
    of.get(field) ?? of.get(field.split('.')[0]!) ?? 'Yes';
  const rows = fields.map((field) => [code(field), ...limits.map((each) => cell(each, field))]);
  return table(['Field', ...DRIVER_NAMES.map(code)], rows);
}
