/** What many bodies of the REST API are made of. */
import { z } from 'zod';

export const count = z.int();
export const time = z.iso.datetime();

export const amounts = z.object({
  cpu: z.number(),
  ram: z.string(),
  disk: z.string(),
  gpu: z.number(),
});
