/** What a request may not make of a job, whatever its role's quota. */
import { Refusal } from '../../model/errors.ts';
import type { Job } from '../../model/intent.ts';
import { roleOf } from '../../model/job.ts';
import type { Cluster } from '../cluster.ts';

/** Every step of a job's progress goes over its ranges, once for each version that it runs. */
const MAX_RANGES = 20_000;
const MAX_VERSIONS_IN_USE = 50;

const rangesIn = (job: Job | undefined): number =>
  job ? Math.max(job.intent.length, job.restarting.length) : 0;
const versionsIn = (job: Job | undefined): number =>
  new Set(job?.intent.map(({ config }) => config)).size;

/** Makes a change to a job, or throws, which undoes it, if the server could not keep up with the result. */
export function withinBounds<T>(cluster: Cluster, name: string, change: () => T): T {
  return cluster.memory.admit(roleOf(name), name, () => withinComplexity(cluster, name, change));
}

/** For a change that needs no memory. */
export function withinComplexity<T>({ indexes }: Cluster, name: string, change: () => T): T {
  const before = indexes.job(name);
  const result = change();
  const after = indexes.job(name);
  if (rangesIn(after) > Math.max(MAX_RANGES, rangesIn(before))) {
    throw new Refusal(
      'conflict',
      `The instances of ${name} would lie in over ${MAX_RANGES} separate ranges; choose longer ones.`,
    );
  }
  if (versionsIn(after) > Math.max(MAX_VERSIONS_IN_USE, versionsIn(before))) {
    throw new Refusal(
      'conflict',
      `${name} would run over ${MAX_VERSIONS_IN_USE} versions at once; apply one to all its instances.`,
    );
  }
  return result;
}
