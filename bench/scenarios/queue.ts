/** How long the jobs of a real machine's log would wait here. docs/performance.md has the method. */
import { SECOND } from '../../src/model/clock.ts';
import { MAX_GANG_SIZE } from '../../src/model/gang.ts';
import { check } from '../measure.ts';
import { type ForecastFigures, Forecasts } from '../queue/forecasts.ts';
import { type Machine, type Run, replay } from '../queue/replay.ts';
import { type LoggedJob, readLog } from '../queue/swf.ts';

/** So that a job of a few seconds does not decide the mean. */
const SHORTEST_RUN_MS = 10 * SECOND;
const MAX_HOSTS = 100_000;
const MAX_CORES = 4096;

export interface QueueOptions {
  readonly hosts?: string;
  readonly cores?: string;
  readonly 'no-limits'?: boolean;
}

const sum = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);
const most = (numbers: readonly number[]): number => numbers.reduce((a, b) => Math.max(a, b), 0);
const waitMsOf = ({ startMs, submitMs }: Run): number => startMs! - submitMs;
const slowdownOf = (run: Run): number =>
  Math.max(1, (waitMsOf(run) + run.runMs) / Math.max(run.runMs, SHORTEST_RUN_MS));

/** From the first submission to the last end. */
function utilisationOf(runs: readonly Run[], hosts: number): number {
  const spanMs = most(runs.map(({ startMs, runMs }) => startMs! + runMs)) - runs[0]!.submitMs;
  return sum(runs.map((run) => run.hosts * run.runMs)) / (hosts * spanMs);
}

export async function measureQueue(jobs: readonly LoggedJob[], machine: Machine) {
  const forecasts = new Forecasts();
  const runs = await replay(jobs, machine, forecasts.read);
  const waits = runs.map((run) => waitMsOf(run) / SECOND);
  return {
    utilisation: utilisationOf(runs, machine.hosts),
    forecasts: forecasts.figures(runs),
    result: {
      jobs: runs.length,
      boundedSlowdown: +(sum(runs.map(slowdownOf)) / runs.length).toFixed(2),
      meanWait: Math.round(sum(waits) / runs.length),
      longestWait: Math.round(most(waits)),
      stopped: runs.filter(({ wasStopped }) => wasStopped).length,
    },
  };
}

function expectedStartsLine(figures: ForecastFigures): string {
  const { seen, unknown, medianError, p90Error, medianWait } = figures;
  const share = seen > 0 ? `, ${((100 * unknown) / seen).toFixed(1)}% unknown` : '';
  const error =
    seen > unknown
      ? `; error: median ${medianError.toFixed(0)} s, p90 ${p90Error.toFixed(0)} s; their median wait ${medianWait.toFixed(0)} s`
      : '';
  return `expected starts: ${seen} jobs seen waiting${share}${error}`;
}

function wholeNumber(flag: string, text: string | undefined, highest: number): number {
  if (/^[1-9]\d*$/.test(text ?? '') && Number(text) <= highest) return Number(text);
  throw new Error(`queue needs --${flag} with a number from 1 to ${highest}`);
}

/** Prints what it finds, and last the main figures as JSON. */
export async function queue(files: readonly string[], options: QueueOptions): Promise<void> {
  if (files.length !== 1) throw new Error('queue takes one file: FILE.swf --hosts N [--cores C]');
  const hosts = wholeNumber('hosts', options.hosts, MAX_HOSTS);
  const cores = wholeNumber('cores', options.cores ?? '1', MAX_CORES);
  const log = readLog(files[0]!, Math.min(hosts, MAX_GANG_SIZE) * cores);
  for (const [reason, count] of log.skipped) console.log(`skipped ${count}: ${reason}`);
  if (log.jobs.length === 0) throw new Error(`${files[0]} has no job that can be replayed`);
  const jobs = options['no-limits']
    ? log.jobs.map((job) => ({ ...job, limitMs: undefined }))
    : log.jobs;
  const users = new Set(jobs.map(({ user }) => user)).size;
  const limited = jobs.filter(({ limitMs }) => limitMs !== undefined).length;
  console.log(`jobs ${jobs.length}, with a time limit ${limited}, users ${users}`);

  const startedAt = performance.now();
  const { utilisation, forecasts, result } = await measureQueue(jobs, { hosts, cores });
  console.log(`replayed in ${((performance.now() - startedAt) / SECOND).toFixed(0)} s`);
  console.log(`utilisation ${(100 * utilisation).toFixed(1)}%`);
  const { promised, broken } = forecasts;
  console.log(expectedStartsLine(forecasts));
  console.log(`starts by: given to ${promised} jobs, broken for ${broken.length}`);
  console.log(JSON.stringify(result));
  check(broken.length === 0, `${broken[0]} started later than its "starts by"`);
}
