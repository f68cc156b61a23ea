import { valuesOf } from '../../model/constraints.ts';
import { isPerHost, type TaskSpec } from '../../model/job.ts';
import { PASS, type Rule } from './rule.ts';

const code = 'LIMIT_NOT_SATISFIED';

interface Limit {
  readonly attribute: string;
  readonly limit: number;
}

type Reached = Limit & { readonly code: typeof code };

export function limitsOf(spec: TaskSpec): Limit[] {
  const all = Object.entries(spec.constraints).flatMap(([attribute, { limit }]) =>
    limit === undefined ? [] : { attribute, limit },
  );
  return isPerHost(spec) ? [...all, { attribute: 'host', limit: 1 }] : all;
}

/** At most so many of a job's tasks on hosts that share a value. A system job has one on each host. */
export const limits: Rule<readonly Limit[], Reached> = {
  code,
  liftedBy: ['host', 'job'],
  wants(spec) {
    const all = limitsOf(spec);
    return all.length > 0 ? all : undefined;
  },
  check(wanted, { host, siblings }) {
    let found: readonly Reached[] = PASS;
    for (const { attribute, limit } of wanted) {
      const isFull = (value: string): boolean => siblings(attribute, value) >= limit;
      if (valuesOf(host.attributes, attribute).some(isFull))
        found = [...found, { code, attribute, limit }];
    }
    return found;
  },
  reason: ({ attribute }) => `Limit not satisfied: ${attribute}`,
  detail: ({ attribute, limit }, host) =>
    `${attribute} ${valuesOf(host.attributes, attribute).join(',')} already has the job's limit of ${limit}`,
  score: () => 10_000,
};
