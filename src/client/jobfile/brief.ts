/** The job without the fields that equal their defaults. */
import { sameJson } from '../../model/equal.ts';
import type { JobInput, JobSpec } from '../../model/job.ts';
import { parseJob, writeJob } from '../../model/job-schema.ts';

/** Kept even at their defaults, since they say which job it is. */
const KEY_FIELDS = ['role', 'environment', 'name'];

/** Tries the job without each field in turn, so that the schema alone knows the defaults. */
export function writeBriefly(given: JobSpec): JobInput {
  const spec = { ...given, aurora: undefined };
  const job = structuredClone(writeJob(spec));
  const isUnchanged = (): boolean => sameJson(parseJob(job), { job: spec });
  const prune = (part: unknown): void => {
    if (typeof part !== 'object' || !part) return;
    if (Array.isArray(part)) return part.forEach(prune);
    const fields = part as Record<string, unknown>;
    for (const [name, value] of Object.entries(fields)) {
      if (part === job && KEY_FIELDS.includes(name)) continue;
      fields[name] = undefined;
      if (isUnchanged()) continue;
      fields[name] = value;
      prune(value);
    }
  };
  prune(job);
  return JSON.parse(JSON.stringify(job)) as JobInput;
}
