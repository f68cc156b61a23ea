/** Gives each simulation a process of its own, which knows no database, token or address. */
import { type ChildProcess, fork } from 'node:child_process';
import { setPriority } from 'node:os';
import { setImmediate as nextRound } from 'node:timers/promises';
import { MINUTE } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';
import { formatDuration, formatSize } from '../../model/units.ts';
import type { Prediction, Question, SimulationProgress } from '../../protocol/simulation.ts';
import type { Following, Simulator, Subject } from '../operations/simulation.ts';
import { Calls, type Reply } from '../workers.ts';
import { isSimulated } from './copy.ts';
import { calledOff, SimulationQueue } from './turns.ts';
import type { SimulatorService } from './worker.ts';

/**
 * This leaves it about a quarter of a core that the server wants too. Any less would starve it on a
 * busy machine.
 */
const NICENESS = 5;
const MAX_STDERR = 8192;

export interface SimulationLimits {
  readonly maxRunning: number;
  readonly timeLimitMs: number;
  /** Of each one's heap. */
  readonly memoryMiB: number;
}

export const DEFAULT_SIMULATION_LIMITS: SimulationLimits = {
  maxRunning: 2,
  timeLimitMs: 5 * MINUTE,
  memoryMiB: 2048,
};

export class SimulatorProcesses implements Simulator {
  readonly #limits: SimulationLimits;
  readonly #workerFile: URL;
  readonly #turns: SimulationQueue;
  readonly #closing = new AbortController();

  /** `workerFile` is built apart. */
  constructor(limits: SimulationLimits, workerFile: URL) {
    this.#limits = limits;
    this.#workerFile = workerFile;
    this.#turns = new SimulationQueue(limits.maxRunning);
  }

  async run(
    subject: () => Promise<Subject>,
    asked: Question,
    { tenant = '', signal: leaving, onProgress }: Following,
  ): Promise<Prediction> {
    const signal = AbortSignal.any([this.#closing.signal, ...(leaving ? [leaving] : [])]);
    const onWait = (): void => onProgress?.({ stage: 'waiting for its turn', done: 0, total: 0 });
    const release = await this.#turns.take(tenant, signal, onWait);
    try {
      const snapshot = await subject();
      // On a large server the snapshot, the fork and sending the question each fill a round.
      await nextRound();
      return await this.#runOne(snapshot, asked, { signal, onProgress });
    } finally {
      release();
    }
  }

  /** Ends those that run, and turns away those that wait. */
  close(): void {
    this.#closing.abort();
  }

  /** Returns only once the process is gone, so that its place is really free. */
  async #runOne(
    subject: Subject,
    asked: Question,
    { signal, onProgress }: Following & { signal: AbortSignal },
  ): Promise<Prediction> {
    const { timeLimitMs, memoryMiB } = this.#limits;
    if (signal.aborted) throw calledOff();
    const child = fork(this.#workerFile, {
      env: {},
      execArgv: [`--max-old-space-size=${memoryMiB}`],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    giveWay(child);

    // A send fails only if the process has gone, and its end says why.
    const calls = new Calls<SimulatorService>((request) => child.send(request, () => {}));
    let stderr = '';
    child.stderr?.on('data', (text: Buffer) => {
      stderr = (stderr + text.toString()).slice(0, MAX_STDERR);
    });
    child.on('message', (message: Reply | { progress: SimulationProgress }) =>
      'progress' in message ? onProgress?.(message.progress) : calls.receive(message),
    );
    child.on('error', (error) => calls.fail(error));
    const gone = new Promise((resolve) => child.once('close', resolve)).then(() =>
      calls.fail(whyEnded(child, stderr, this.#limits)),
    );
    signal.addEventListener('abort', () => calls.fail(calledOff()));
    const timer = setTimeout(() => calls.fail(overLimit('time', this.#limits)), timeLimitMs);
    try {
      await nextRound();
      const predicted = calls.call('predict', subject.setup, asked);
      return (await Promise.all([predicted, feed(calls, subject)]))[0];
    } finally {
      clearTimeout(timer);
      child.kill('SIGKILL');
      await gone;
    }
  }
}

function whyEnded({ signalCode }: ChildProcess, stderr: string, limits: SimulationLimits): Error {
  if (/out of memory|\bOOM\b/i.test(stderr)) return overLimit('memory', limits);
  if (!signalCode) return new Error(`The simulation failed: ${stderr}`);
  const cause = `${signalCode}, perhaps for want of memory`;
  return new Refusal('unavailable', `The simulation's process was ended by ${cause}; ask again.`);
}

function overLimit(which: 'time' | 'memory', limits: SimulationLimits): Refusal {
  const [limit, setting] =
    which === 'time'
      ? [formatDuration(limits.timeLimitMs), 'timeLimit']
      : [formatSize(limits.memoryMiB), 'memory'];
  const fix = `ask less at once, or raise simulations.${setting}`;
  return new Refusal('too-large', `The simulation needs more than ${limit}; ${fix}.`);
}

function giveWay({ pid }: ChildProcess): void {
  try {
    if (pid) setPriority(pid, NICENESS);
  } catch {
    // It is lower than that already.
  }
}

/** One piece at a time, so that the event loop turns between them. */
async function feed(calls: Calls<SimulatorService>, { pieces }: Subject): Promise<void> {
  for await (const piece of pieces) if (isSimulated(piece)) await calls.call('addPiece', piece);
  await calls.call('endPieces');
}
