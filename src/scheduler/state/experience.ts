/** What a leader has learnt from tasks that have ended. It is in no row, so a copy must be given it. */
import type { Resources } from '../../model/resources.ts';
import type { Learnt } from './estimates.ts';
import type { Ledger } from './ledger.ts';

export interface Experience {
  readonly runTimes: Learnt;
  readonly recentUse: ReadonlyMap<string, Resources>;
}

export function experienceOf({ ledger }: { ledger: Ledger }): Experience {
  return { runTimes: ledger.estimates.learnt(), recentUse: ledger.shares.recentUse() };
}

export function adoptExperience(ledger: Ledger, { runTimes, recentUse }: Experience): void {
  ledger.estimates.adopt(runTimes);
  ledger.shares.adopt(recentUse);
}
