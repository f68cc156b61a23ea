/** What many bodies of the REST API are made of. */
import { z } from 'zod';
import type { Resources } from '../model/resources.ts';
import { formatSize } from '../model/units.ts';

export const count = z.int();
export const time = z.iso.datetime();

export const amounts = z.object({
  cpu: z.number(),
  ram: z.string(),
  disk: z.string(),
  gpu: z.number(),
});

export function viewOfAmounts({ cpu, ram, disk, gpu }: Resources): z.infer<typeof amounts> {
  return { cpu: cpu / 1000, ram: formatSize(ram), disk: formatSize(disk), gpu: gpu / 1000 };
}
