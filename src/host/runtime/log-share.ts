/**
 * A task's logs count towards its disk. They shrink as its sandbox grows, so that they never cause
 * it to be killed.
 */
import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { processesOf } from '../../model/processes.ts';
import type { TaskContext } from './context.ts';
import { processDir } from './files.ts';
import { OUTPUTS, segmentName, segmentsIn } from './log-writer.ts';

/** Segments of each output that are always kept. The one being written may be empty. */
const SEGMENTS_KEPT = 2;

/** Removes the oldest segments until the logs take no more than this. */
export function shrinkLogs({ task, files }: TaskContext, maxBytes: number): void {
  const segments = processesOf(task.spec).flatMap((_, index) => {
    const dir = processDir(files, index);
    return OUTPUTS.flatMap((output) =>
      segmentsIn(dir, output).map((number, i, all) => {
        const path = join(dir, segmentName(output, number));
        const bytes = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
        return { path, bytes, newer: all.length - 1 - i };
      }),
    );
  });
  let total = segments.reduce((sum, { bytes }) => sum + bytes, 0);
  for (const { path, bytes, newer } of segments.sort((a, b) => b.newer - a.newer)) {
    if (total <= maxBytes || newer < SEGMENTS_KEPT) return;
    rmSync(path, { force: true });
    total -= bytes;
  }
}
