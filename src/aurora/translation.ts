/** What the parts of a translation from Aurora share. */
import { SECOND } from '../model/clock.ts';
import { Refusal } from '../model/errors.ts';
import type { JobInput } from '../model/job.ts';
import { formatDuration } from '../model/units.ts';

export type Fields = Partial<JobInput>;

/** Notes something that the native job will not do, and what it does instead. */
export type NoteLoss = (what: string) => void;

/** Refuses the job. For a feature that cannot be dropped without changing what runs. */
export function refuse(message: string): never {
  throw new Refusal('invalid', message);
}

/** The members of one of Aurora's sets, in an order that does not depend on the client. */
export function inOrder<T>(members: readonly T[]): T[] {
  const byText = new Map(members.map((member) => [JSON.stringify(member), member]));
  return [...byText].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, member]) => member);
}

/** The look-behind keeps a long run of slashes from being tried at each of its places. */
export const withoutEndSlashes = (path: string): string => path.replace(/(?<!\/)\/+$/, '');

export const unlessEmpty = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

/** Aurora's seconds as a native duration. */
export const seconds = (amount: number): string => formatDuration(amount * SECOND);
