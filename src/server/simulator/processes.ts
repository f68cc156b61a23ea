/** Gives each simulation a process of its own, which knows no database, token or address. */
import { type ChildProcess, fork } from 'node:child_process';
import { setPriority } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import { MINUTE } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';
import { formatDuration, formatSize } from '../../model/units.ts';
import type { Prediction, Question, SimulationLine } from '../../protocol/simulation.ts';
import type { Following, ClusterSetup, Simulator, Subject } from '../operations/simulation.ts';
import { isSimulated } from './copy.ts';
import { calledOff, Turns } from './turns.ts';

/** A quarter of a core that the server wants too. Any less would starve it on a busy machine. */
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

/** The first message to a worker. Pieces follow, and then `end`. */
export interface Opening {
  readonly setup: ClusterSetup;
  readonly asked: Question;
}

export class SimulatorProcesses implements Simulator {
  readonly #limits: SimulationLimits;
  readonly #workerFile: URL;
  readonly #turns: Turns;
  readonly #closing = new AbortController();

  /** `workerFile` is built apart. */
  constructor(limits: SimulationLimits, workerFile: URL) {
    this.#limits = limits;
    this.#workerFile = workerFile;
    this.#turns = new Turns(limits.maxRunning);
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
      return await this.#runOne(await subject(), asked, { signal, onProgress });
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

    let outcome: { prediction: Prediction } | { error: unknown } | undefined;
    const end = (first: NonNullable<typeof outcome>): void => {
      outcome ??= first;
      child.kill('SIGKILL');
    };
    signal.addEventListener('abort', () => end({ error: calledOff() }));
    const timer = setTimeout(() => end({ error: overLimit('time', this.#limits) }), timeLimitMs);
    let stderr = '';
    child.stderr?.on('data', (text: Buffer) => {
      stderr = (stderr + text.toString()).slice(0, MAX_STDERR);
    });
    child.on('error', (error) => end({ error }));
    child.on('message', (line: SimulationLine) => {
      if ('progress' in line) onProgress?.(line.progress);
      else if ('prediction' in line) end(line);
      else end({ error: new Refusal(line.refusal.code, line.refusal.message) });
    });
    feed(child, subject, asked).catch((error: unknown) => end({ error }));

    await new Promise((resolve) => child.once('close', resolve));
    clearTimeout(timer);
    if (outcome && 'prediction' in outcome) return outcome.prediction;
    if (outcome) throw outcome.error;
    if (/out of memory|\bOOM\b/i.test(stderr)) throw overLimit('memory', this.#limits);
    if (!child.signalCode) throw new Error(`The simulation failed: ${stderr}`);
    const cause = `${child.signalCode}, perhaps for want of memory`;
    throw new Refusal('unavailable', `The simulation's process was ended by ${cause}; ask again.`);
  }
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

/** One piece in a round of the event loop. A process that has gone says why by itself. */
async function feed(child: ChildProcess, subject: Subject, asked: Question): Promise<void> {
  const send = (message: object | string): Promise<boolean> =>
    new Promise((resolve) => child.send(message, (error) => resolve(!error)));
  await send({ setup: subject.setup, asked } satisfies Opening);
  for await (const piece of subject.pieces) {
    if (isSimulated(piece) && !(await send(piece))) return;
    await setImmediate();
  }
  await send('end');
}
