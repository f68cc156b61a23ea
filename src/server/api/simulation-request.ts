/** Reads a what-if question. It may hold a thousand jobs and many more hosts, so it is checked in pieces. */
import { z } from 'zod';
import { refusalOfMistakes } from '../../model/errors.ts';
import { MAX_JOBS_AT_ONCE } from '../../model/job.ts';
import { parseJob } from '../../model/job-schema.ts';
import { pause } from '../../model/pacer.ts';
import { type Checked, check } from '../../model/schema.ts';
import { MAX_HOSTS, type SimulatedHost, simulatedHostsSchema } from '../../protocol/host-file.ts';
import { type Question, question } from '../../protocol/simulation.ts';
import type { Context } from '../operations/context.ts';
import { checkEach, jobsIn } from './job-request.ts';

/** The rules across hosts, without those of each. */
const hostList = z
  .custom<SimulatedHost[]>()
  .check(...(simulatedHostsSchema.def.checks as z.core.$ZodCheck<SimulatedHost[]>[]));

const isListOf = (most: number, given: unknown): given is unknown[] =>
  Array.isArray(given) && given.length > 0 && given.length <= most;

function orRefuse<T>(checked: Checked<T>, ...at: string[]): T {
  if ('value' in checked) return checked.value;
  throw refusalOfMistakes(
    checked.mistakes.map((each) => ({ ...each, path: [...at, ...each.path] })),
  );
}

export async function questionIn(context: Context, body: unknown): Promise<Question> {
  const { clock } = context.cluster;
  const given = (body ?? {}) as { jobs?: unknown; add?: unknown; fit?: { spec?: unknown } };
  const parts: Partial<Question> = {};
  if (isListOf(MAX_JOBS_AT_ONCE, given.jobs)) parts.jobs = await jobsIn(context, given.jobs);
  if (isListOf(MAX_HOSTS, given.add)) {
    parts.add = await checkEach(clock, 'add', given.add, (host) =>
      check(simulatedHostsSchema.element, host),
    );
    orRefuse(check(hostList, parts.add), 'add');
  }
  // Checked alone first, since a job's mistakes are cheap to find only in `parseJob`.
  const fit = given.fit?.spec === undefined ? undefined : parseJob(given.fit.spec);
  if (fit && 'mistakes' in fit) orRefuse(fit, 'fit', 'spec');
  await pause(clock);
  const taken = Object.keys(parts).map((name) => [name, undefined]);
  const rest = taken.length > 0 ? { ...given, ...Object.fromEntries(taken) } : body;
  return { ...orRefuse(check(question, rest)), ...parts };
}
