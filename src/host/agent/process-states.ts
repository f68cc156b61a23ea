/** Answers a request for what a task's processes are doing. */
import { processesOf } from '../../model/processes.ts';
import type { ProcessList } from '../../protocol/inspection.ts';
import { loadContext } from '../runtime/context.ts';
import type { TaskFiles } from '../runtime/files.ts';
import type { ProcessState } from '../runtime/next-step.ts';

export function processListOf(files: TaskFiles, states: readonly ProcessState[] = []): ProcessList {
  const spec = loadContext(files)?.task.spec;
  const processes = (spec ? processesOf(spec) : []).map(({ name }, index) => {
    const { running, result, retry, last, failures = 0 } = states[index] ?? {};
    const state = running ? 'running' : (result ?? 'waiting');
    const timeIf = (wanted: typeof state, ms?: number): string | undefined =>
      state === wanted && ms !== undefined ? new Date(ms).toISOString() : undefined;
    return {
      name,
      state,
      since: timeIf('running', running?.sinceMs),
      nextRun: timeIf('waiting', retry?.atMs),
      failures,
      exitCode: last?.kind === 'exited' ? last.exitCode : undefined,
    } as const;
  });
  return { processes };
}
