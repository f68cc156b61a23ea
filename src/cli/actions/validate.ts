/** Checks well-formed jobs against the drivers and the size limits, without a server. */
import { type WrittenJob, withLines } from '../../client/jobfile/job-files.ts';
import { fieldName, type Mistake, refusalOfMistakes } from '../../model/errors.ts';
import { DRIVER_NAMES, type DriverName } from '../../model/host.ts';
import { type JobSpec, jobKeyOf } from '../../model/job.ts';
import { writeJob } from '../../model/job-schema.ts';
import { whyTooComplex } from '../../model/json-bounds.ts';
import { MAX_BODY_BYTES } from '../../protocol/rest.ts';
import { DRIVER_FIELDS } from '../../server/drivers/fields.ts';
import { plural } from '../views/words.ts';

const FIELDS_SHOWN = 5;

/**
 * Refuses the jobs that this driver would, or with none given, those that every driver would.
 * Returns a line for each driver that would refuse some of the rest.
 */
export function checkRunnable(jobs: readonly WrittenJob[], driver?: DriverName): string[] {
  const drivers = driver ? [driver] : DRIVER_NAMES;
  const mistakes = jobs.flatMap(({ spec }, i) =>
    [...sizeMistakes(spec), ...objectionsOfAll(drivers, spec)].map(({ path, message }) => ({
      path: ['jobs', i, ...path],
      message,
    })),
  );
  if (mistakes.length > 0) throw withLines(refusalOfMistakes(mistakes), jobs);
  return drivers.flatMap((name) => noteOn(name, jobs) ?? []);
}

/** Each job by itself, since the files need not be run together. */
function sizeMistakes(spec: JobSpec): Mistake[] {
  const body = JSON.stringify({ jobs: [writeJob(spec)] });
  const excess =
    Buffer.byteLength(body) > MAX_BODY_BYTES ? 'it is over the limit of 4MiB' : whyTooComplex(body);
  return excess
    ? [{ path: [], message: `too large for a request: ${excess}; shorten the job` }]
    : [];
}

/** None if any of the drivers can run the job. */
function objectionsOfAll(drivers: readonly DriverName[], spec: JobSpec): Mistake[] {
  const found = drivers.map((name) =>
    DRIVER_FIELDS[name]
      .objectionsTo(spec)
      .map(({ path, message }) => ({ path, message: `${message} (${name} driver)` })),
  );
  return found.every((objections) => objections.length > 0) ? found.flat() : [];
}

function noteOn(driver: DriverName, jobs: readonly WrittenJob[]): string | undefined {
  const refused = jobs
    .map(({ spec }) => ({
      spec,
      paths: DRIVER_FIELDS[driver].objectionsTo(spec).map(({ path }) => path),
    }))
    // A job with an image is an ordinary one, and plainly not meant for a driver that runs none.
    .filter(({ paths }) => paths.length > 0 && !paths.some(([field]) => field === 'image'));
  const [first, ...others] = refused;
  if (!first) return undefined;
  const who =
    jobKeyOf(first.spec) + (others.length > 0 ? ` and ${plural(others.length, 'other job')}` : '');
  const fields = [...new Set(refused.flatMap(({ paths }) => paths.map(fieldName)))];
  const shown = fields.length > FIELDS_SHOWN ? [...fields.slice(0, FIELDS_SHOWN), '...'] : fields;
  return `The ${driver} driver would refuse ${who} (${shown.join(', ')}); --driver ${driver} says why.`;
}
