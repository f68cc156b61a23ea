/** The jobs of an Aurora file, as native ones. */

import { jobFromAurora } from '../../aurora/from-aurora.ts';
import type { Fault } from '../../files/faults.ts';
import type { Tree } from '../../files/tree.ts';
import { Refusal } from '../../model/errors.ts';
import { type AuroraJob, type Entry, evaluate, type FileOptions } from '../../aurora/evaluate.ts';
import type { Source } from './source.ts';

/** The native fields are not in the file, so each has the line of the job. */
function treeOf(value: unknown, line: number | undefined): Tree {
  if (typeof value !== 'object' || !value) return { kind: 'scalar', line, value };
  if (Array.isArray(value))
    return { kind: 'list', line, items: value.map((item) => treeOf(item, line)) };
  const entries = Object.entries(value).map(([key, part]) => [key, treeOf(part, line)] as const);
  return { kind: 'map', line, entries: new Map(entries) };
}

function sourceOf(
  { file, line, key }: Entry,
  { configuration, settings, remarks }: AuroraJob,
): Source {
  const { job, losses } = jobFromAurora(configuration, settings);
  return { file, key, tree: treeOf(job, line), losses: [...losses, ...remarks] };
}

/** Gives the keys of all its jobs, and the sources of those that are chosen and sound. */
export async function readAurora(
  file: string,
  options: FileOptions,
  isJson: boolean,
  faults: Fault[],
): Promise<{ keys: string[]; sources: Source[] }> {
  const entries = await evaluate(file, options, isJson);
  const sources = entries.flatMap((entry) => {
    const blame = (fault: Omit<Fault, 'path'>): [] => {
      faults.push({
        file: fault.file,
        line: fault.line,
        path: [entry.key],
        message: fault.message,
      });
      return [];
    };
    if (entry.fault) return blame(entry.fault);
    try {
      return entry.job ? [sourceOf(entry, entry.job)] : [];
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      return blame({ ...entry, message: error.message });
    }
  });
  return { keys: entries.map(({ key }) => key), sources };
}
