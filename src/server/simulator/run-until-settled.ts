/**
 * The scheduler always has a timer pending, so a simulation ends once nothing has changed for
 * longer than any timeout that could still cause a change. Batch tasks are followed to their ends
 * only while something waits for that.
 */
import { DAY, SECOND } from '../../model/clock.ts';
import { isLongRunning, stopBudgetMs } from '../../model/job.ts';
import { tally } from '../../model/maps.ts';
import type { Config } from '../../model/task.ts';
import { formatDuration } from '../../model/units.ts';
import { updateModeOf } from '../../model/update.ts';
import { whyNever } from '../../scheduler/explain/obstacles.ts';
import type { HostEntry } from '../../scheduler/state/host-entry.ts';
import type { World } from './world.ts';

export const HORIZON_MS = 7 * DAY;
const STEPS_PER_REPORT = 64;

/** Returns when the last change was, or undefined if changes go on beyond the horizon. */
export function runUntilSettled(
  world: World,
  afterStep: () => void = () => {},
): number | undefined {
  const { cluster, time, ends, report } = world;
  const fromMs = time.nowMs;
  const touched = new Set<string>();
  let changedAtMs = fromMs;
  let changes = 0;
  cluster.tables.tasks.watch('applied', (before, after) => {
    if (before?.status === after?.status || after?.status === 'FINISHED') return;
    changedAtMs = time.nowMs;
    changes++;
    touched.add((after ?? before)!.config.job);
  });
  cluster.tables.updates.watch('applied', () => (changedAtMs = time.nowMs));

  const matureAtMs = fromMs + maturingMs(world);
  for (let steps = 0; ; ) {
    const isAwaited = awaitingEnds(world);
    const followsEnds = isAwaited();
    const endsMs = followsEnds ? ends.lastDueMs : 0;
    const lastMs = Math.max(matureAtMs, endsMs, lastChanceMs(world, changedAtMs, touched));
    const untilMs = lastMs + quietMs(world);
    if (time.nowMs >= untilMs) return Math.max(changedAtMs, ends.latestMs);
    if (time.nowMs >= fromMs + HORIZON_MS) return undefined;
    // Recompute the end at doubling intervals, so that a drain that has finished is not simulated
    // up to its distant deadline.
    const lookAtMs = time.nowMs + Math.max(time.nowMs - fromMs, quietMs(world));
    let stopMs = Math.min(untilMs, lookAtMs, fromMs + HORIZON_MS);
    while (time.step(stopMs)) {
      afterStep();
      if (followsEnds && !isAwaited()) stopMs = time.nowMs;
      if (++steps % STEPS_PER_REPORT > 0) continue;
      const elapsed = formatDuration(Math.floor((time.nowMs - fromMs) / SECOND) * SECOND);
      report({ stage: `${elapsed} of virtual time, changes to tasks`, done: changes, total: 0 });
    }
    time.advance(stopMs - time.nowMs);
  }
}

/** The result says, cheaply, whether a task or a drain may be waiting for batch tasks to end. */
function awaitingEnds({ cluster: { ledger, indexes, tables }, time, ends }: World): () => boolean {
  if (ends.lastDueMs < time.nowMs) return () => false;
  const pending = new Map<Config, number>();
  for (const { status, config } of tables.tasks.all()) {
    if (status === 'PENDING') tally(pending, config);
  }
  let hopeless = 0;
  for (const [config, count] of pending) if (whyNever(ledger, config)) hopeless += count;
  const hasBatchTask = (entry: HostEntry): boolean =>
    ledger.tasksOn(entry).some(({ config }) => !isLongRunning(config.spec));
  const draining = ledger.hosts().filter((entry) => entry.host.drain && hasBatchTask(entry));
  return () =>
    ends.lastDueMs >= time.nowMs &&
    (indexes.taskCounts.PENDING > hopeless || draining.some(({ host }) => host.drain));
}

/** Longer than any of the scheduler's own pauses. */
function quietMs({ cluster: { settings } }: World): number {
  const { preemptionDelayMs, preemptionSearchIntervalMs, outagePaceMs, commandRetryMs } = settings;
  return preemptionDelayMs + preemptionSearchIntervalMs + outagePaceMs + commandRetryMs;
}

/** Once a young task counts as up, its job's SLA may let another be preempted. */
function maturingMs({ cluster: { tables, availability }, time }: World): number {
  let longestMs = 0;
  for (const job of tables.jobs.all()) {
    const forMs = job.policy.sla?.for ?? 0;
    // One job with an SLA of weeks must not keep every simulation from settling.
    if (forMs <= longestMs || forMs > DAY) continue;
    if (availability.headcountOf(job, time.nowMs).nextUpMs !== undefined) longestMs = forMs;
  }
  return longestMs;
}

/** The latest time for which a host, a task, a hold, a drain or an update may be waiting. */
function lastChanceMs(world: World, changedAtMs: number, touched: ReadonlySet<string>): number {
  const { ledger, indexes, tables, holds, settings } = world.cluster;
  let lastMs = Math.max(changedAtMs, world.hosts.busyUntilMs);
  const until = (atMs: number): void => void (lastMs = Math.max(lastMs, atMs));
  const matures = (job: string): number => indexes.job(job)?.policy.sla?.for ?? 0;

  for (const job of touched) until(changedAtMs + matures(job));
  for (const { sinceMs } of ledger.down) until(sinceMs + settings.hostTimeoutMs);
  for (const { status, event, config, dueAtMs } of indexes.due) {
    // One with nowhere to go is looked at again for ever.
    if (status === 'PARTITIONED') until(event.atMs + config.spec.partition.delay);
    else until(status === 'THROTTLED' ? dueAtMs! : event.atMs + stopBudgetMs(config.spec));
  }
  for (const hold of tables.holds.all()) {
    if (hold.kind === 'instance' && holds.expiryOf(hold) < Infinity) until(hold.expiresAtMs);
  }
  for (const entry of ledger.hosts()) {
    if (!entry.host.drain) continue;
    until(entry.host.drain.deadlineMs ?? 0);
    until(changedAtMs + (entry.host.drain.sla?.for ?? 0));
    for (const { config } of ledger.tasksOn(entry)) until(changedAtMs + matures(config.job));
  }
  for (const { untilMs = 0 } of [...ledger.withStrays].flatMap(({ strays }) => [
    ...strays.values(),
  ]))
    until(untilMs);
  for (const update of tables.updates.all()) {
    if (updateModeOf(update) !== 'rolling') continue;
    const { deadline, watch } = update.settings;
    until(changedAtMs + deadline + watch + matures(update.job) + settings.hostTimeoutMs);
  }
  return lastMs;
}
