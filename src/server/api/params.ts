/** The names in a URL that several files of routes take. */
import { z } from 'zod';

export const JOB = '/v1/jobs/:role/:environment/:name';

export const ofJob = z.object({ role: z.string(), environment: z.string(), name: z.string() });
export const ofTask = z.object({ id: z.string() });
export const ofHost = z.object({ name: z.string() });
