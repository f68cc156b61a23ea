/** The process of one simulation. It is asked a question, and then given the rows. */
import { PassThrough } from 'node:stream';
import type { Question, SimulationProgress } from '../../protocol/simulation.ts';
import type { Piece } from '../../store/database.ts';
import type { ClusterSetup } from '../operations/simulation.ts';
import { answer, type Request } from '../workers.ts';
import { predict } from './predict.ts';

const FIRST_REPORT_MS = 1000;
const REPORT_EVERY_MS = 250;

const parent = process.ppid;
const pieces = new PassThrough({ objectMode: true });
let rows = 0;
let reportAtMs = performance.now() + FIRST_REPORT_MS;

function report(progress: SimulationProgress): void {
  if (performance.now() < reportAtMs) return;
  reportAtMs = performance.now() + REPORT_EVERY_MS;
  // The event loop does not turn during a run, so a closed channel would go unnoticed.
  if (process.ppid !== parent) process.exit(1);
  process.send?.({ progress });
}

const service = {
  predict: (setup: ClusterSetup, asked: Question) => predict({ setup, pieces }, asked, report),
  addPiece(piece: Piece): void {
    pieces.write(piece);
    report({ stage: 'loading, rows', done: (rows += piece.rows.keys.length), total: 0 });
  },
  endPieces: () => void pieces.end(),
};

export type SimulatorService = typeof service;

process.once('disconnect', () => process.exit(1));
process.on('message', (request: Request) => {
  void answer(service, request).then((reply) => process.send?.(reply));
});
