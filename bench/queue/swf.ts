/** Reads a log in the Standard Workload Format of the Parallel Workloads Archive. */
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { SECOND } from '../../src/model/clock.ts';
import { messageOf } from '../../src/model/errors.ts';

export interface LoggedJob {
  readonly line: number;
  readonly submitMs: number;
  /** Capped at the limit. */
  readonly runMs: number;
  readonly limitMs: number | undefined;
  readonly processors: number;
  readonly user: number | undefined;
}

export interface Log {
  /** In order of submission. */
  readonly jobs: LoggedJob[];
  /** How many lines were left out, by the reason. */
  readonly skipped: Map<string, number>;
}

/** Numbered from 1, as the format does. The fields after these are not needed. */
const FIELD = { submit: 2, run: 4, allocated: 5, requested: 8, limit: 9, status: 11, user: 12 };

/** A job that was swapped out has a line for each part, beside the one that sums them up. */
const PARTS = [2, 3, 4];
const CANCELLED = 5;

/** Gives the reason instead if the line is no job to replay. An unknown value is written as -1. */
function jobOf(text: string, line: number): LoggedJob | string {
  const words = text.split(/\s+/);
  if (words.length < FIELD.user) {
    throw new Error(`line ${line} has ${words.length} of the 18 fields of an SWF record`);
  }
  const field = (number: number): number => {
    const value = Number(words[number - 1]);
    if (Number.isFinite(value)) return value;
    throw new Error(`line ${line}, field ${number}: ${words[number - 1]} is not a number`);
  };
  const [run, limit, user] = [field(FIELD.run), field(FIELD.limit), field(FIELD.user)];
  const processors = [field(FIELD.requested), field(FIELD.allocated)].find((count) => count > 0);
  if (PARTS.includes(field(FIELD.status))) return 'a part of another record';
  if (field(FIELD.status) === CANCELLED && run <= 0) return 'cancelled before it ran';
  if (field(FIELD.submit) < 0) return 'no submit time';
  if (run < 0) return 'no run time';
  if (processors === undefined) return 'no processors';
  const limitMs = limit > 0 ? Math.ceil(limit) * SECOND : undefined;
  return {
    line,
    submitMs: Math.round(field(FIELD.submit) * SECOND),
    runMs: Math.min(Math.round(run * SECOND), limitMs ?? Infinity),
    limitMs,
    processors: Math.ceil(processors),
    user: user < 0 ? undefined : Math.round(user),
  };
}

export function parseLog(text: string, mostProcessors: number): Log {
  const jobs: LoggedJob[] = [];
  const skipped = new Map<string, number>();
  const skip = (reason: string): void => void skipped.set(reason, (skipped.get(reason) ?? 0) + 1);
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const record = line.split(';', 1)[0]!.trim();
    if (record === '') continue;
    const job = jobOf(record, index + 1);
    if (typeof job === 'string') skip(job);
    else if (job.processors > mostProcessors) skip(`over ${mostProcessors} processors`);
    else jobs.push(job);
  }
  return { jobs: jobs.sort((a, b) => a.submitMs - b.submitMs), skipped };
}

/** The archive hands its logs out gzipped. */
export function readLog(path: string, mostProcessors: number): Log {
  try {
    const bytes = readFileSync(path);
    return parseLog((path.endsWith('.gz') ? gunzipSync(bytes) : bytes).toString(), mostProcessors);
  } catch (error) {
    throw new Error(`${path}: ${messageOf(error)}`);
  }
}
