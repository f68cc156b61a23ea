import type { JobInput } from '../../model/job.ts';

/** Gives a job its type in a TypeScript job file. It is checked when the file is read. */
export function defineJob(job: JobInput): JobInput {
  return job;
}
