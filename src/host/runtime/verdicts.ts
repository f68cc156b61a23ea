/** How the ends of a task's processes add up to its last status. */
import { processesOf } from '../../model/processes.ts';
import { endingOf } from '../../protocol/endings.ts';
import { type Report } from '../../protocol/reports.ts';
import type { Checkpoint, Ending } from './checkpoint.ts';
import type { TaskContext } from './context.ts';
import { processDir } from './files.ts';
import { lastErrors } from './logs.ts';
import type { ProcessState, Verdict } from './next-step.ts';
import { mayQuoteOutput } from './secrets.ts';

const STDERR_LINES = 20;
const STDERR_BYTES = 2000;

export function endingAfter(
  { task }: TaskContext,
  states: readonly ProcessState[],
  verdict: Verdict,
): Omit<Ending, 'atMs'> {
  const { processes } = task.spec;
  const nameOf = (index: number): string | undefined => processes?.[index]?.name;
  if (verdict.kind === 'finished') {
    const failed = states.flatMap(({ result }, i) => (result === 'failed' ? [nameOf(i)] : []));
    const message = failed.length > 0 ? `Finished, though ${failed.join(', ')} failed.` : undefined;
    return { report: { state: 'TASK_FINISHED', exitCode: 0, message } };
  }
  const { culprit, blocked } = verdict;
  const { last = { kind: 'vanished' }, failures = 1 } = states[culprit] ?? {};
  const report = endingOf(last);
  if (!processes) return { report, culprit };
  const times = failures > 1 ? ` ${failures} times` : '';
  const so = blocked === undefined ? '' : `, so ${nameOf(blocked)} cannot run`;
  const message = `Process ${nameOf(culprit)} failed${times}${so}. ${report.message}`;
  return { report: { ...report, message }, culprit };
}

export async function reportOf(context: TaskContext, checkpoint: Checkpoint): Promise<Report> {
  const { ending, processes: states = [] } = checkpoint;
  const all = processesOf(context.task.spec).map((process, index) => ({
    ...process,
    ...states[index],
    index,
  }));
  const ordinary = all.filter(({ final }) => !final);
  const last = ordinary.length === 1 ? ordinary[0]?.last : undefined;
  const report =
    ending?.report ??
    endingOf({
      kind: 'stopped',
      exitCode: last && 'exitCode' in last ? last.exitCode : undefined,
      forced: ordinary.some((each) => each.last?.kind === 'stopped' && each.last.forced),
    });

  const unfinished = all.filter(
    ({ final, ephemeral, last }) =>
      final && !ephemeral && !(last?.kind === 'exited' && last.exitCode === 0),
  );
  const names = unfinished.map(({ name }) => name).join(', ');
  const remark =
    checkpoint.finalizeByMs && names && `Final processes that did not succeed: ${names}.`;
  const message = [report.message, remark].filter(Boolean).join(' ') || undefined;
  if (report.state !== 'TASK_FAILED' || !mayQuoteOutput(context.task.spec))
    return { ...report, message };

  // With no failed process, the output of the first that was still running best explains the end.
  const cutShort = ordinary.find((each) => each.last?.kind === 'stopped' || each.failures);
  const dir = processDir(context.files, ending?.culprit ?? cutShort?.index ?? 0);
  const stderr = await lastErrors(dir, STDERR_LINES, STDERR_BYTES).catch(() => '');
  return { ...report, message, stderr: stderr || undefined };
}
