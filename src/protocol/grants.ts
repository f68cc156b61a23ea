/** The bodies for grants. */
import { z } from 'zod';
import { EVERY } from '../model/access.ts';
import { keyPart } from '../model/field-types.ts';
import { fields } from '../model/schema.ts';
import { next, pageQuery, time } from './rest.ts';

const nameOrEvery = (what: string) =>
  z.union([z.literal(EVERY), keyPart(what)], `give ${what}, or ${EVERY} for all`);

export const grantKey = z.object({
  holder: nameOrEvery("a token's name").describe(`A token, or ${EVERY} for every reader.`),
  role: nameOrEvery('a role').describe(`A role, or ${EVERY} for all.`),
});

export const grant = grantKey.extend({
  access: z.enum(['read']).describe("read: the content of the role's jobs."),
  created: time,
  createdBy: z.string(),
});
export const grantPage = z.object({ grants: z.array(grant), next });
export const grantQuery = fields({
  ...pageQuery.shape,
  holder: z.string().optional(),
  role: z.string().optional(),
});

export type GrantKey = z.infer<typeof grantKey>;
export type GrantView = z.infer<typeof grant>;
export type GrantPage = z.infer<typeof grantPage>;
