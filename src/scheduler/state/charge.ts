/** What a job counts for against its role's quota. */
import { largerOfEach, NO_RESOURCES, plus, type Resources } from '../../model/resources.ts';

/** Only `prodShared` is limited. */
export const QUOTA_CLASSES = [
  'prodShared',
  'prodDedicated',
  'nonProdShared',
  'nonProdDedicated',
] as const;

export type QuotaClass = (typeof QUOTA_CLASSES)[number];
export type Charge = Readonly<Record<QuotaClass, Resources>>;

export function quotaClass(production: boolean, dedicated: boolean): QuotaClass {
  if (production) return dedicated ? 'prodDedicated' : 'prodShared';
  return dedicated ? 'nonProdDedicated' : 'nonProdShared';
}

function byClass(amount: (name: QuotaClass) => Resources): Charge {
  return {
    prodShared: amount('prodShared'),
    prodDedicated: amount('prodDedicated'),
    nonProdShared: amount('nonProdShared'),
    nonProdDedicated: amount('nonProdDedicated'),
  };
}

export const NO_CHARGE: Charge = byClass(() => NO_RESOURCES);

export interface Size {
  readonly class: QuotaClass;
  readonly resources: Resources;
}

/** Instances that each may be any one of these sizes: what they run now, and what they will. */
export interface InstanceSizes {
  readonly count: number;
  readonly sizes: readonly Size[];
}

/** Each instance counts at its largest, so no half-done change can pass the quota. */
export function chargeOf(groups: readonly InstanceSizes[]): Charge {
  return byClass((name) =>
    groups.reduce((sum, { count, sizes }) => {
      const inClass = sizes.filter((size) => size.class === name).map((size) => size.resources);
      return plus(sum, inClass.reduce(largerOfEach, NO_RESOURCES), count);
    }, NO_RESOURCES),
  );
}

/** For work that runs on a schedule: one run ends before the next begins, so the larger counts. */
export function largerCharge(a: Charge, b: Charge): Charge {
  return byClass((name) => largerOfEach(a[name], b[name]));
}

export function addCharges(a: Charge, b: Charge, times = 1): Charge {
  return byClass((name) => plus(a[name], b[name], times));
}

/** The part of a charge that no quota limits. */
export function unmeteredOf(charge: Charge): Resources {
  return plus(plus(charge.prodDedicated, charge.nonProdShared), charge.nonProdDedicated);
}
