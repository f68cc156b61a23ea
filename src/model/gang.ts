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
