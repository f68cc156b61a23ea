/** Finds out what a change would do by making it, with the real rules, in a transaction that is undone. */
import type { Job } from '../../model/intent.ts';
import { isLongRunning } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { intersect, type Ranges } from '../../model/ranges.ts';
import { isStopping } from '../../model/status.ts';
import type { Config, Task } from '../../model/task.ts';
import { currentTasksOf, type JobEntry } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { startMoves } from '../controllers/rebalance.ts';
import { Gaps } from '../evictions/gaps.ts';
import { evict } from '../evictions/moves.ts';
import { converge, unconverged } from '../jobs/convergence.ts';
import { apply } from '../planning/apply.ts';
import { Claims } from '../planning/claim.ts';
import { useHolds } from '../planning/held-room.ts';
import { contenderFor } from '../planning/order.ts';
import { takeTurn } from '../planning/placer.ts';
import { Prospects } from '../planning/prospects.ts';
import { planHolds } from '../planning/reserve.ts';
import { Round } from '../planning/round.ts';
import { hasAnyVictim } from '../planning/slot.ts';
import { FairQueue } from '../queue/fair-queue.ts';
import {
  allHostsFor,
  countWaiting,
  newRequest,
  oldestKey,
  type Request,
  waitingTasks,
} from '../queue/request.ts';
import { systemJobsDue } from '../state/fit.ts';
import { liveTasksOf } from '../tasks/gang.ts';
import { divideQuota } from '../tasks/borrowing.ts';
import { changeStatus } from '../tasks/lifecycle.ts';

/**
 * Host tests that one rehearsal may spend on preemption, since it runs without yielding to other
 * work.
 */
const MAX_PREEMPTION_TESTS = 30_000;

/** The same, for finding other hosts for the services that move aside for a system job. */
const MAX_MOVE_TESTS = 10_000_000;

const MAX_GAP_MOVES = 200;

export interface Displaced {
  /** Whom each new task, by key, would preempt. */
  readonly victimsOf: ReadonlyMap<number, Task[]>;
  /** The tasks that would move aside for a system job or to make a gap, by the host that they would leave. */
  readonly movedFrom: ReadonlyMap<string, Task[]>;
}

export interface Trial {
  readonly job: Job;
  /** Those of its unapplied instances to try. */
  readonly instances: Ranges;
}

/**
 * Plays out jobs that have just been applied until nothing more would happen, as if every task
 * stopped at once and the delays before preemption and gaps had passed. Other waiting work is left
 * out, except that victims' replacements compete for the room that is left.
 * Call inside `store.rehearse`.
 */
export function playOut(
  cluster: Cluster,
  trials: readonly Trial[],
  { makesGaps = true } = {},
): Displaced {
  const { indexes, ledger } = cluster;
  const requests: Request[] = [];
  // An update stops no task whose successor lacks room, so no request would ever wait for a gap.
  const updated = new Set<Config>();
  for (const { job, instances } of trials) {
    if (job.gang && instances.length === 0) continue;
    converge(cluster, job, intersect(instances, unconverged(job)));
    divideQuota(cluster, job.config.spec.role);
    const tasks = (): Task[] => currentTasksOf(indexes.entryOf(job.config), instances);
    if (isLongRunning(job.config.spec) && tasks().some(({ status }) => isStopping(status)))
      updated.add(job.config);
    endIfStopping(cluster, tasks());
    if (job.gang) restartGang(cluster, indexes.entryOf(job.config));
    requests.push(newRequest(ledger, job.config));
    for (const task of tasks()) {
      if (task.lineage.home) requests.push(newRequest(ledger, task.config, task));
    }
  }
  const configs = new Set(trials.map(({ job }) => job.config));
  const claims = new Claims(cluster);
  useHoldsOf(cluster, requests, claims);
  placeAll(cluster, requests);
  const movedFrom = moveAside(cluster, configs);
  if (movedFrom.size > 0) placeAll(cluster, requests);

  for (let tests = 0; tests < MAX_PREEMPTION_TESTS; ) {
    const contenders = requests
      .filter(
        (request) => countWaiting(cluster, request) > 0 && hasAnyVictim(cluster, request.config),
      )
      .map((request) => contenderFor(cluster, request, allHostsFor(ledger, request), Infinity))
      .filter(({ candidates }) => candidates > 0)
      .slice(0, Math.ceil(MAX_PREEMPTION_TESTS / Math.max(1, ledger.hostCount)));
    const round = new Round(cluster, claims);
    runToEnd(round.run(contenders));
    if (!round.hasClaimed) {
      // A host's GPUs are promised to one task at a time, so there may be more once these are placed.
      if (!useHoldsOf(cluster, requests, claims)) break;
      const displaced = new Set([...claims.victimsOf.values()].flat().map(({ config }) => config));
      const others = [...displaced].filter((config) => !configs.has(config));
      placeAll(cluster, [...requests, ...others.map((config) => newRequest(ledger, config))]);
    }
    for (const contender of contenders) tests += contender.hosts.length;
  }
  useHoldsOf(cluster, requests, claims);
  if (makesGaps) {
    const waiting = requests.filter(({ config }) => !updated.has(config));
    for (const task of makeGaps(cluster, waiting)) endMoved(cluster, task, movedFrom);
    useHoldsOf(cluster, requests, claims);
  }
  return { victimsOf: claims.victimsOf, movedFrom };
}

/** Whether a round of preemption would stop anyone for the request. */
export function wouldPreempt(cluster: Cluster, request: Request): boolean {
  const claims = new Claims(cluster);
  const contender = contenderFor(cluster, request, allHostsFor(cluster.ledger, request), Infinity);
  cluster.store.rehearse(() => runToEnd(new Round(cluster, claims).run([contender])));
  return [...claims.victimsOf.values()].some((victims) => victims.length > 0);
}

/** Starts the moves that would make gaps for these requests, with no wait for a batch task to end. */
export function makeGaps(cluster: Cluster, requests: readonly Request[]): Task[] {
  const waiting = requests.filter((request) => countWaiting(cluster, request) > 0);
  if (waiting.length === 0) return [];
  const gaps = new Gaps(cluster);
  runToEnd(gaps.survey());
  const moved: Task[] = [];
  for (const request of waiting) {
    if (moved.length >= MAX_GAP_MOVES || gaps.work >= MAX_PREEMPTION_TESTS) break;
    moved.push(...runToEnd(gaps.make(request, Infinity, MAX_GAP_MOVES - moved.length, [0])));
  }
  return moved;
}

function endMoved(cluster: Cluster, task: Task, movedFrom: Map<string, Task[]>): void {
  evict(cluster, task, task.eviction!);
  endIfStopping(cluster, [cluster.tables.tasks.get(task.key)]);
  ensure(movedFrom, task.host!, () => []).push(task);
}

/** Moves services for the system jobs among these, as if each successor were healthy at once. */
function moveAside(cluster: Cluster, configs: ReadonlySet<Config>): Map<string, Task[]> {
  const { ledger, indexes } = cluster;
  const movedFrom = new Map<string, Task[]>();
  let tests = 0;
  for (const config of ledger.systemConfigs.filter((each) => configs.has(each))) {
    let waiting = indexes.pending.get(config)?.size ?? 0;
    if (waiting === 0) continue;
    // Where it has a task now, an update does not stop that one for a release that lacks room.
    const hosts = ledger
      .hosts()
      .filter((entry) => systemJobsDue(ledger, entry).includes(config))
      .filter(({ holds }) => holds.every((hold) => hold.config.job !== config.job));
    for (const moved of startMoves(cluster, hosts)) {
      for (const task of moved) endMoved(cluster, task, movedFrom);
      tests += moved.length * ledger.hostCount;
      if (tests >= MAX_MOVE_TESTS) return movedFrom;
      if (moved.length > 0 && --waiting === 0) break;
    }
  }
  return movedFrom;
}

function placeAll(cluster: Cluster, requests: readonly Request[]): void {
  const ready = new FairQueue(cluster.ledger);
  for (const request of requests) {
    const order = oldestKey(cluster, request);
    if (order !== undefined) ready.add({ ...request, order, failedAt: {} });
  }
  for (let next = ready.next(); next; next = ready.next()) {
    const { request, tried, placed } = takeTurn(cluster, ready, next, Infinity);
    if (placed < tried) holdIfHead(cluster, request);
  }
}

/** The first that is blocked keeps those behind it out of the room that it is waiting for. */
function holdIfHead(cluster: Cluster, request: Request): void {
  const { ledger, tables, queue, clock } = cluster;
  if (ledger.endingTasks === 0 || ledger.backfills.size > 0) return;
  if (queue.heads.holdsFromMs(request) > clock.now()) return;
  const count = request.gang ? countWaiting(cluster, request) : 1;
  const { unserved } = waitingTasks(cluster, request, count);
  const tasks = unserved.filter(({ key }) => !tables.holds.get(key)).slice(0, count);
  apply(cluster, planHolds(cluster, new Prospects(cluster, request.config, clock.now()), tasks));
}

/** A gang gets its new tasks only once all its old ones have ended. */
function restartGang(cluster: Cluster, entry: JobEntry): void {
  endIfStopping(cluster, liveTasksOf(entry));
  converge(cluster, entry.job!, unconverged(entry.job!));
}

function endIfStopping(cluster: Cluster, tasks: readonly (Task | undefined)[]): void {
  for (const task of tasks) {
    if (task && isStopping(task.status)) changeStatus(cluster, task, 'KILLED', { reported: true });
  }
}

/** Ends the victims of these requests and hands over their room. Returns whether any was handed over. */
function useHoldsOf(cluster: Cluster, requests: readonly Request[], claims: Claims): boolean {
  const { ledger, tables } = cluster;
  const configs = new Set(requests.map(({ config }) => config));
  const ours = tables.holds.all().filter(({ config }) => configs.has(config));
  const awaited = ours.flatMap((hold) => (hold.kind === 'preemption' ? hold.awaited : []));
  // A victim that frees a place under a limit, or is one of a gang, may be on a host with no hold.
  const victims = [...claims.victimsOf.values()].flat().map(({ key }) => key);
  for (const key of [...awaited, ...victims]) endIfStopping(cluster, [tables.tasks.get(key)]);
  for (const host of new Set(ours.map((hold) => hold.host))) useHolds(cluster, ledger.host(host)!);
  const held = new Set(ours.map(({ config }) => config));
  placeAll(
    cluster,
    requests.filter(({ gang, config }) => gang && held.has(config)),
  );
  return ours.some((hold) => tables.holds.get(hold.key) !== hold);
}

export function runToEnd<T>(steps: Generator<void, T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}
