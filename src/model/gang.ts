/** A gang is a job whose instances, its members, start together and fail together. */
import { z } from 'zod';
import { attributeName } from './constraints.ts';
import { fields } from './schema.ts';

/** BOREAL_PEERS has an address for each member, and Linux refuses a variable of 128 KiB. */
export const MAX_GANG_SIZE = 6000;

const together = fields({
  within: attributeName.describe('An attribute, such as rack, whose value all its hosts share.'),
});

export const gang = z.union([z.boolean(), together], 'write true, or { within: rack }');

export type Gang = z.output<typeof gang>;

/** The attribute of which all the hosts of a gang must share a value. */
export function withinOf(spec: { readonly gang?: Gang | undefined }): string | undefined {
  return typeof spec.gang === 'object' ? spec.gang.within : undefined;
}

/** The feature of a host that tells a member its rank and peers. */
export const GANGS = 'gangs';

/** Where the members of one attempt are. It is fixed when they are placed. */
export interface Peers {
  /** Unique in the cluster: the key of the task of instance 0. */
  readonly attempt: number;
  /** Of each member's host, in instance order, with commas. */
  readonly addresses: string;
  /** A port on the host of instance 0, at which the members meet. */
  readonly port: number;
}
