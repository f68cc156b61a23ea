import { extname, resolve } from 'node:path';
import { refusalOf } from '../../files/faults.ts';
import { readText } from '../../files/text.ts';
import type { Tree } from '../../files/tree.ts';
import { MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY } from '../../files/yaml-syntax.ts';
import { messageOf } from '../../model/errors.ts';
import type { JobInput } from '../../model/job.ts';
import { type Outline, outlining } from './script-outline.ts';

/** The line of `path` that a stack trace or a syntax error names. */
function lineIn(path: string, error: unknown): number | undefined {
  const trace = error instanceof Error ? error.stack : undefined;
  return Number.parseInt(trace?.split(`${path}:`)[1] ?? '', 10) || undefined;
}

function treeOf(file: string, exported: unknown, jobs: WeakMap<object, Outline>): Tree {
  let values = 0;
  const build = (value: unknown, depth: number, outline?: Outline): Tree => {
    const { line, parts } = jobs.get(value as object) ?? outline ?? {};
    if (depth > MAX_DEPTH || ++values > MAX_VALUES) {
      const message = depth > MAX_DEPTH ? TOO_DEEP : TOO_MANY;
      throw refusalOf([{ file, line, path: [], message }]);
    }
    if (typeof value !== 'object' || !value) return { kind: 'scalar', line, value };
    const inner = (part: unknown, key: string | number): Tree =>
      build(part, depth + 1, parts?.get(String(key)) ?? { line });
    if (Array.isArray(value)) return { kind: 'list', line, items: Array.from(value, inner) };
    // A Map, a Date or a promise that nobody awaited would otherwise pass for {}.
    if (Object.prototype.toString.call(value) !== '[object Object]') {
      return { kind: 'scalar', line, value: Symbol('not plain data') };
    }
    const entries = new Map(Object.entries(value).map(([key, part]) => [key, inner(part, key)]));
    return { kind: 'map', line, entries };
  };
  return build(exported, 0);
}

/**
 * Runs a TypeScript or JavaScript job file.
 * A field that is not written out in a `defineJob` call has the call's line.
 */
export async function runScript(file: string): Promise<Tree> {
  const source = readText(file);
  const filename = resolve(file);
  const calls = new Map<number, Outline>();
  const jobs = new WeakMap<object, Outline>();
  const defineJob = (job: JobInput): JobInput => {
    const line = lineIn(filename, new Error());
    if (line && job instanceof Object) jobs.set(job, calls.get(line) ?? { line });
    return job;
  };
  const { createJiti } = await import('jiti');
  const jiti = createJiti(filename, {
    fsCache: false,
    interopDefault: false,
    transformOptions: { babel: { plugins: [outlining(calls)] } },
    // So that a job file needs no node_modules beside it.
    virtualModules: { 'boreal-scheduler': { defineJob } },
  });
  let exported: unknown;
  try {
    const options = {
      filename,
      ext: extname(file).toLowerCase(),
      async: true,
      forceTranspile: true,
    };
    const module = await jiti.evalModule(source, options);
    exported = await (module as { default?: unknown }).default;
  } catch (error) {
    const message = messageOf(error).split('\n')[0]?.trim() ?? '';
    throw refusalOf([{ file, line: lineIn(filename, error), path: [], message }]);
  }
  if (exported === undefined) {
    const message = 'exports no job; write export default defineJob({ ... })';
    throw refusalOf([{ file, path: [], message }]);
  }
  return treeOf(file, exported, jobs);
}
