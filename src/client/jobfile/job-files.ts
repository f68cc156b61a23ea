import { z } from 'zod';
import { type Fault, faultsIn, placeOf, refusalOf } from '../../files/faults.ts';
import { check, locate, type Tree } from '../../files/tree.ts';
import { readTrees } from '../../files/yaml-tree.ts';
import { Refusal } from '../../model/errors.ts';
import { type JobSpec, jobKeyOf, MAX_JOBS_AT_ONCE } from '../../model/job.ts';
import { jobSchema } from '../../model/job-schema.ts';
import type { FileOptions } from '../../aurora/evaluate.ts';
import { runScript } from './script-tree.ts';
import type { Source } from './source.ts';

export type { FileOptions };

/** A valid job, and where it was written. */
export interface WrittenJob extends Source {
  readonly spec: JobSpec;
}

const KEYS_SHOWN = 20;

const { role, environment, name } = jobSchema.shape;
const keyFields = z.object({ role, environment, name });

/** What has been seen so far in a set of files. */
interface Findings {
  readonly faults: Fault[];
  /** Of every job, chosen or not. */
  readonly keys: string[];
  hasAurora: boolean;
}

const endsWith = (key: string, end: string): boolean => `/${key}`.endsWith(`/${end}`);

function keyIn({ file, tree }: Source): string | undefined {
  const checked = check(file, tree, keyFields);
  return 'value' in checked ? jobKeyOf(checked.value) : undefined;
}

/** As `aurora job inspect --write-json` prints a job. No native job has these fields. */
function isAuroraJson(tree: Tree | undefined): boolean {
  if (tree?.kind !== 'map') return false;
  const jobs = tree.entries.get('jobs');
  if (jobs?.kind === 'list') return isAuroraJson(jobs.items[0]);
  return tree.entries.has('cluster') && tree.entries.has('task');
}

/** `$schema` speaks to an editor, and is no part of the job. */
function withoutSchemaLink(tree: Tree): Tree {
  if (tree.kind !== 'map') return tree;
  return { ...tree, entries: new Map([...tree.entries].filter(([name]) => name !== '$schema')) };
}

async function nativeTrees(file: string): Promise<{ trees: Tree[]; faults: Fault[] } | undefined> {
  if (/\.aurora$/i.test(file)) return undefined;
  if (/\.[cm]?[jt]s$/i.test(file)) return { trees: [await runScript(file)], faults: [] };
  const read = readTrees(file);
  return isAuroraJson(read.trees[0]) ? undefined : read;
}

async function sourcesIn(file: string, options: FileOptions, found: Findings): Promise<Source[]> {
  const { faults, keys } = found;
  const read = await nativeTrees(file);
  if (!read) {
    found.hasAurora = true;
    const { readAurora } = await import('./aurora-jobs.ts');
    const aurora = await readAurora(file, options, !/\.aurora$/i.test(file), faults);
    for (const key of aurora.keys) keys.push(key);
    return aurora.sources;
  }
  for (const fault of read.faults) faults.push(fault);
  const trees = read.trees.flatMap((tree) => (tree.kind === 'list' ? tree.items : [tree]));
  if (trees.length === 0) {
    faults.push({ file, path: [], message: 'holds no job; give a role, a name and a command' });
  }
  const sources = trees.map((tree) => ({ file, tree: withoutSchemaLink(tree) }));
  const { job: chosen = [] } = options;
  if (chosen.length === 0) return sources;
  return sources.filter((source) => {
    const key = keyIn(source);
    if (key) keys.push(key);
    return !key || chosen.some((end) => endsWith(key, end));
  });
}

/** Reports the options that had no effect. */
function checkOptions({ job = [], bind = [], prelude }: FileOptions, found: Findings): void {
  const absent = job.find((end) => !found.keys.some((key) => endsWith(key, end)));
  if (absent !== undefined) {
    const some = [...new Set(found.keys)].slice(0, KEYS_SHOWN).join(', ');
    throw new Refusal('invalid', `No job in the files is ${absent}; they hold ${some}.`);
  }
  if ((bind.length > 0 || prelude !== undefined) && !found.hasAurora) {
    throw new Refusal('invalid', '--bind and --prelude are for Aurora files; leave them out.');
  }
}

/** Judged from the key alone, so that a repeat is reported along with any other mistake. */
function repeatsAmong(sources: readonly Source[]): Fault[] {
  const places = new Map<string, string>();
  return sources.flatMap((source) => {
    const { file, tree } = source;
    const key = keyIn(source);
    if (!key) return [];
    const earlier = places.get(key);
    const fix = source.key ? `, or choose one cluster's with --job ${source.key}` : '';
    const message = `${key} is also defined at ${earlier}; rename or remove one${fix}`;
    const fault = locate(file, tree, { path: ['name'], message });
    if (earlier) return [fault];
    places.set(key, placeOf(fault));
    return [];
  });
}

/** All the jobs of these files, or a Refusal that lists every mistake in any of them. */
export async function readJobFiles(
  files: readonly string[],
  options: FileOptions = {},
): Promise<WrittenJob[]> {
  const faults: Fault[] = [];
  const found: Findings = { faults, keys: [], hasAurora: false };
  let sources: Source[] = [];
  for (const file of new Set(files)) {
    try {
      sources = sources.concat(await sourcesIn(file, options, found));
    } catch (error) {
      faults.push(...faultsIn(error));
    }
    if (sources.length > MAX_JOBS_AT_ONCE) {
      const message = `more than ${MAX_JOBS_AT_ONCE} jobs at once; run them in several goes`;
      throw refusalOf([{ file, path: [], message }]);
    }
  }
  const checked = sources.map((source) => ({
    ...source,
    ...check(source.file, source.tree, jobSchema),
  }));
  const all = faults.concat(
    checked.flatMap((job) => ('faults' in job ? job.faults : [])),
    repeatsAmong(sources),
  );
  if (all.length > 0) throw refusalOf(all);
  checkOptions(options, found);
  return checked.flatMap((job) =>
    'value' in job ? [{ file: job.file, tree: job.tree, losses: job.losses, spec: job.value }] : [],
  );
}

/** Adds the file and line to a server's errors about fields such as `jobs[1].tier`. */
export function withLines(error: unknown, jobs: readonly WrittenJob[]): unknown {
  if (!(error instanceof Refusal) || error.mistakes.length === 0) return error;
  const faults = error.mistakes.flatMap(({ path: [list, index, ...path], message }) => {
    const job = list === 'jobs' ? jobs[Number(index)] : undefined;
    return job ? [locate(job.file, job.tree, { path, message })] : [];
  });
  return faults.length === error.mistakes.length ? refusalOf(faults) : error;
}
