import { isDedicated, valuesOf } from '../../model/constraints.ts';
import { PASS, type Rule } from './rule.ts';

const code = 'DEDICATED_CONSTRAINT_MISMATCH';

/** A dedicated host takes only jobs that ask for one. The constraints rule says which one. */
export const dedicated: Rule<true, { readonly code: typeof code }> = {
  code,
  liftedBy: ['host'],
  wants: (spec) => (isDedicated(spec.constraints) ? undefined : true),
  check: (_, { host }) => (valuesOf(host.attributes, 'dedicated').length > 0 ? [{ code }] : PASS),
  reason: () => 'Host is dedicated',
  detail: (_, host) => `it is dedicated to ${valuesOf(host.attributes, 'dedicated').join(',')}`,
  score: () => 1_000_000,
  hostIs: () => 'dedicated',
};
