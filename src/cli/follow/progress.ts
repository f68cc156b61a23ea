import { createLogUpdate } from 'log-update';
import type { Output } from '../output.ts';
import { bar, dim, indent, table } from '../views/style.ts';
import { number, span } from '../views/words.ts';

const MAX_SHOWN = 10;
/** Lines of detail, shared by all that are shown. */
const MAX_DETAILS = 10;
const FIRST_GAP_MS = 250;
const LONGEST_GAP_MS = 60_000;

/** How far a job or a drain has got, in printable text. */
export interface ProgressRow {
  readonly name: string;
  readonly done: number;
  readonly total: number;
  readonly summary: string;
  /** What the whole waits on, if that is known. */
  readonly remark?: string;
  /** What each of its instances waits on. */
  readonly details?: readonly string[];
}

export interface Progress {
  update(rows: readonly ProgressRow[]): void;
  /** Makes way for other output. */
  clear(): void;
}

function fewOf(rows: readonly ProgressRow[]): Required<ProgressRow>[] {
  const shown = rows.slice(0, MAX_SHOWN);
  const most = Math.floor(MAX_DETAILS / shown.length);
  return shown.map(({ remark = '', details = [], ...row }) => ({
    ...row,
    remark,
    details: details.length > most ? [...details.slice(0, most), dim('… and more')] : details,
  }));
}

function livePanel(stream: NodeJS.WriteStream): Progress {
  // Hiding the cursor would mean catching signals in order to show it again.
  const draw = createLogUpdate(stream, { showCursor: true });
  const began = performance.now();
  return {
    update(rows) {
      const shown = fewOf(rows);
      const rest = rows.length - shown.length;
      const elapsed = dim(span(performance.now() - began));
      const bars = table(
        shown.map(({ done, total, name, summary }) => [
          bar(done, total, 12),
          name,
          summary,
          elapsed,
        ]),
      );
      const lines = shown.flatMap(({ remark, details }, i) => [
        bars[i],
        ...indent([...(remark ? [dim(remark)] : []), ...details]),
      ]);
      draw([...lines, ...(rest > 0 ? [dim(`… and ${number(rest)} more`)] : [])].join('\n'));
    },
    clear: () => draw.clear(),
  };
}

/** Prints a line for each change, at growing intervals, so that a long job leaves a short log. */
function plainLines(stream: NodeJS.WriteStream): Progress {
  const printed = new Map<string, readonly string[]>();
  let gap = FIRST_GAP_MS;
  let dueAt = 0;
  return {
    update(rows) {
      if (performance.now() < dueAt) return;
      const shown = fewOf(rows);
      const lines = shown.flatMap(({ name, summary, remark, details }) => {
        const all = [`${summary}${remark && ` (${remark})`}`, ...details];
        const before = printed.get(name);
        printed.set(name, all);
        return all.filter((line) => !before?.includes(line)).map((line) => `${name}: ${line}\n`);
      });
      if (lines.length === 0) return;
      stream.write(lines.join(''));
      dueAt = performance.now() + gap;
      // An instance takes a few steps, and those of the first instances are worth seeing.
      const growth = shown.some(({ details }) => details.length > 0) ? 1.2 : 2;
      gap = Math.min(growth * gap, LONGEST_GAP_MS);
    },
    clear() {},
  };
}

export function progressFor({ json }: Output): Progress {
  return json ? { update() {}, clear() {} } : progressOn(process.stdout);
}

export function progressOn(stream: NodeJS.WriteStream): Progress {
  return stream.isTTY && process.env.TERM !== 'dumb' ? livePanel(stream) : plainLines(stream);
}
