/** The process of one simulation. It is sent a question and then the rows, and sends lines back. */
import { on } from 'node:events';
import { Refusal } from '../../model/errors.ts';
import type { SimulationLine, SimulationProgress } from '../../protocol/simulation.ts';
import type { Piece } from '../../store/database.ts';
import { predict } from './predict.ts';
import type { Opening } from './processes.ts';

const FIRST_REPORT_MS = 1000;
const REPORT_EVERY_MS = 250;

const parent = process.ppid;
const messages = on(process, 'message');
const receive = async <T>(): Promise<T> => ((await messages.next()).value as [T])[0];
let reportAtMs = performance.now() + FIRST_REPORT_MS;

function report(progress: SimulationProgress): void {
  if (performance.now() < reportAtMs) return;
  reportAtMs = performance.now() + REPORT_EVERY_MS;
  // The event loop does not turn during a run, so a closed channel would go unnoticed.
  if (process.ppid !== parent) process.exit(1);
  process.send?.({ progress } satisfies SimulationLine);
}

async function* pieces(): AsyncIterable<Piece> {
  let done = 0;
  for (let piece = await receive<Piece | 'end'>(); piece !== 'end'; piece = await receive()) {
    yield piece;
    report({ stage: 'loading, rows', done: (done += piece.rows.keys.length), total: 0 });
  }
}

async function lastLine(): Promise<SimulationLine> {
  const { setup, asked } = await receive<Opening>();
  try {
    return { prediction: await predict({ setup, pieces: pieces() }, asked, report) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { refusal: { code: error.code, message: error.message } };
  }
}

process.once('disconnect', () => process.exit(1));
process.send?.(await lastLine());
