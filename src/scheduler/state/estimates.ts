/** How long batch tasks will run, judged by their time limits and by what like tasks took. */
import { MINUTE, SECOND } from '../../model/clock.ts';
import { isLongRunning, stopBudgetMs } from '../../model/job.ts';
import { isStopping } from '../../model/status.ts';
import { type Config, enteredAtMs, exitedByItself, type Task } from '../../model/task.ts';
import { type Indexes, startedTogether } from '../../store/indexes.ts';
import type { Tables } from '../../store/tables.ts';

/** Beyond these, the kinds of task and the roles that had a task end longest ago are forgotten. */
const KINDS_PER_ROLE = 300;
const MAX_ROLES = 1000;
/** Shorter runs count as this long. */
const SHORTEST_MS = SECOND;
/** The guess for a task of which nothing is known. */
export const USUAL_RUN_MS = 10 * MINUTE;
/** People ask for about three times what their tasks take. */
export const USUAL_PART_OF_LIMIT = 1 / 3;
/**
 * A task that outlasts its estimate is given this part of it more, and then four times as much each
 * time. An estimate from its own job is seldom far off. Any other often is.
 */
const FIRST_EXTENSION = { ofJob: 1 / 8, other: 3 };
/** The tasks of one job are alike enough to average many. Of a role's, only the latest two say much. */
const RUNS_OF_JOB = 16;
const RUNS_OF_ROLE = 2;

export interface End {
  readonly startMs: number;
  readonly expectedMs: number;
  /** When its time limit will have stopped it. Infinity without one. */
  readonly certainMs: number;
  /** It has outlasted its estimate, or has none. */
  readonly isOverdue: boolean;
  /** `expectedMs` rests only on how long it has run. It serves to compare hosts, and is not shown. */
  readonly isGuess: boolean;
}

/** The latest run times of like tasks, and their mean. Times spread over orders of magnitude, so it is geometric. */
interface Runs {
  readonly timesMs: readonly number[];
  readonly meanMs: number;
}

/** By role, and then by kind of task. */
export type Learnt = ReadonlyMap<string, ReadonlyMap<string, Runs>>;

export class Estimates {
  /** Rises whenever something is learnt. */
  version = 0;
  readonly #indexes: Indexes;
  readonly #roles = new Map<string, Map<string, Runs>>();
  readonly #kinds = new WeakMap<Config, { together: number; names: readonly string[] }>();

  /** It starts from the ended tasks that are still in the history. */
  constructor(tables: Tables, indexes: Indexes) {
    this.#indexes = indexes;
    for (const task of indexes.ended) this.#learn(task);
    tables.tasks.watch('applied', (before, after) => {
      if (after && before && before.status !== after.status) this.#learn(after);
    });
  }

  /** A copy of what it has learnt, for a simulation to `adopt`. */
  learnt(): Learnt {
    return new Map(Array.from(this.#roles, ([role, known]) => [role, new Map(known)]));
  }

  adopt(learnt: Learnt): void {
    for (const [role, known] of learnt) this.#roles.set(role, new Map(known));
    this.version++;
  }

  /** For a task that has yet to start. Infinity for a service, and undefined if nothing is known. */
  runMs(config: Config): number | undefined {
    const { spec } = config;
    if (isLongRunning(spec)) return Infinity;
    const known = this.#roles.get(spec.role);
    for (const name of known ? this.#kindsOf(config) : []) {
      const runs = known!.get(name);
      if (runs) return Math.min(runs.meanMs, spec.timeLimit ?? Infinity);
    }
    return spec.timeLimit && Math.round(spec.timeLimit * USUAL_PART_OF_LIMIT);
  }

  /** For a task on a host. */
  endOf(task: Task, nowMs: number): End {
    const { config, status, event } = task;
    const { timeLimit = Infinity } = config.spec;
    const startMs = enteredAtMs(task, 'ASSIGNED') ?? nowMs;
    // One that is stopped to run again keeps its room, so its stop is no end to count on.
    const keepsRoom = status === 'RESTARTING' || (status === 'DRAINING' && config.spec.gang);
    const stopping = isStopping(status) && !keepsRoom;
    const limitAtMs = stopping ? event.atMs : (enteredAtMs(task, 'RUNNING') ?? startMs) + timeLimit;
    const certainMs = limitAtMs + stopBudgetMs(config.spec);

    const estimateMs = this.runMs(config);
    const isOverdue = estimateMs === undefined || startMs + estimateMs <= nowMs;
    const firstMs = estimateMs ?? USUAL_RUN_MS;
    let runMs = firstMs;
    const isOfJob = this.#roles.get(config.spec.role)?.has(this.#kindsOf(config)[0]!);
    const first = isOfJob ? FIRST_EXTENSION.ofJob : FIRST_EXTENSION.other;
    for (let more = first; startMs + runMs <= nowMs; more *= 4)
      runMs = firstMs + Math.ceil(more * Math.max(firstMs, SHORTEST_MS));
    // One that is past its limit is being stopped.
    const latestMs = limitAtMs > nowMs ? limitAtMs : certainMs > nowMs ? certainMs : Infinity;
    const expectedMs = Math.min(startMs + runMs, latestMs);
    return {
      startMs,
      expectedMs,
      certainMs,
      isOverdue,
      isGuess: isOverdue && latestMs === Infinity,
    };
  }

  /** From the most alike, the job's own, to the least. Tasks with another time limit are never alike. */
  #kindsOf(config: Config): readonly string[] {
    const together = startedTogether(this.#indexes, config);
    const known = this.#kinds.get(config);
    if (known?.together === together) return known.names;
    const { timeLimit, resources } = config.spec;
    const size = `${together} ${resources.cpu} ${resources.ram} ${resources.gpu}`;
    const names = [`${timeLimit} ${config.job}`, `${timeLimit} ${size}`, `${timeLimit}`];
    this.#kinds.set(config, { together, names });
    return names;
  }

  /** A quick failure counts too, since the next try often fails as quickly. */
  #learn(task: Task): void {
    const { config, instance, status, event } = task;
    const { spec } = config;
    if (isLongRunning(spec) || !exitedByItself(task)) return;
    // A gang counts once: by its first member, or by the one whose failure stopped the others.
    if (spec.gang && instance > 0 && status !== 'FAILED') return;
    const runMs = Math.max(SHORTEST_MS, event.atMs - (enteredAtMs(task, 'ASSIGNED') ?? event.atMs));
    const known = this.#roles.get(spec.role) ?? new Map<string, Runs>();
    setLatest(this.#roles, spec.role, known, MAX_ROLES);
    for (const [i, name] of this.#kindsOf(config).entries()) {
      const timesMs = [runMs, ...(known.get(name)?.timesMs ?? [])].slice(
        0,
        i === 0 ? RUNS_OF_JOB : RUNS_OF_ROLE,
      );
      const meanLog = timesMs.reduce((sum, ms) => sum + Math.log(ms), 0) / timesMs.length;
      setLatest(known, name, { timesMs, meanMs: Math.round(Math.exp(meanLog)) }, KINDS_PER_ROLE);
    }
    this.version++;
  }
}

function setLatest<V>(map: Map<string, V>, key: string, value: V, most: number): void {
  map.delete(key);
  map.set(key, value);
  if (map.size > most) map.delete(map.keys().next().value!);
}
