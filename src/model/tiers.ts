export interface Tier {
  /** May be stopped for any task of a tier that is not. */
  readonly preemptible: boolean;
  /** Takes its CPU from what hosts offer beyond their real cores. */
  readonly revocable: boolean;
  /** Only of `BORROWED`. */
  readonly borrowed?: true;
}

/** How a production task ranks while it is beyond its role's quota. No job can name this tier. */
export const BORROWED: Tier = { preemptible: true, revocable: false, borrowed: true };

export type Tiers = Readonly<Record<string, Tier>>;

export const DEFAULT_TIER = 'preemptible';

export const DEFAULT_TIERS: Tiers = {
  preferred: { preemptible: false, revocable: false },
  preemptible: { preemptible: true, revocable: false },
  revocable: { preemptible: true, revocable: true },
};

export function isProduction(tier: Tier): boolean {
  return !tier.preemptible && !tier.revocable;
}

/** Higher is served sooner and preempted later. */
export function tierRank(tier: Tier): number {
  if (tier.borrowed) return -1;
  return (tier.preemptible ? 0 : 2) + (tier.revocable ? 0 : 1);
}

/** What decides which of two tasks may preempt the other. */
export interface Rank {
  readonly role: string;
  readonly tier: Tier;
  readonly priority: number;
}

/** A strict order, so preemptions cannot form a cycle. */
export function mayPreempt(pending: Rank, victim: Rank): boolean {
  if (pending.tier.borrowed) return false;
  if (pending.tier.preemptible !== victim.tier.preemptible) return victim.tier.preemptible;
  return pending.role === victim.role && pending.priority > victim.priority;
}

/** Negative if `a` matters less than `b`. */
export function compareRank(a: Rank, b: Rank): number {
  return tierRank(a.tier) - tierRank(b.tier) || a.priority - b.priority;
}
