/** An instance keeps its room between its tasks, and a move that makes room never costs service. */
import assert from 'node:assert/strict';
import { MINUTE, SECOND } from '../../src/model/clock.ts';
import { eventsOf, exitedByItself, isHealthy, type Task } from '../../src/model/task.ts';
import type { Cluster } from '../../src/scheduler/cluster.ts';

/** Call for each server. Watchers run when a transaction is over, so they see where it led. */
export function watchHolds(cluster: Cluster, blame: (error: unknown) => void): void {
  cluster.tables.tasks.watch('applied', (before, after) => {
    try {
      if (after?.status === 'THROTTLED' && !before) checkKeepsRoom(cluster, after);
      if (after?.status === 'DRAINING' && before && isHealthy(before)) checkMove(cluster, after);
      if (after?.eviction?.gap && !before?.eviction) checkMayMove(cluster, before!);
    } catch (error) {
      blame(error);
    }
  });
}

function checkKeepsRoom({ tables, indexes, ledger }: Cluster, task: Task): void {
  const ended = indexes.task(task.lineage.ancestor ?? '');
  if (tables.tasks.get(task.key) !== task || !ended || !exitedByItself(ended)) return;
  // Whether a member of a gang kept its room was decided when it ended, perhaps under another promise or back-off.
  const isRecent = ended.status === 'FAILED' && task.event.atMs === ended.event.atMs;
  if (task.config.spec.gang && !isRecent) return;
  const { link, host, holds } = ledger.host(ended.host!)!;
  const isOpen = link === 'up' && !host.mode.startsWith('DRAIN') && host.fault === undefined;
  const isPromised = holds.some(
    (hold) => hold.kind === 'preemption' || (hold.kind === 'backfill' && hold.byMs !== undefined),
  );
  if (!isOpen || isPromised || ended.borrowed || task.lineage.penaltyMs > 30 * SECOND) return;
  assert.equal(tables.holds.get(task.key)?.host, host.name, `${task.id} has lost its room`);
}

function checkMove({ indexes }: Cluster, { id, config, instance, eviction }: Task): void {
  if (eviction?.cause !== 'rebalance') return;
  const { job, current } = indexes.entryOf(config);
  const isWanted = job!.intent.some(
    (span) => span.config === config && span.first <= instance && instance <= span.last,
  );
  const next = current[instance];
  assert(!isWanted || (next && isHealthy(next)), `${id} is moved before its successor is healthy`);
}

/** Judged from the task's history, and not from what the scheduler notes of each move. */
function checkMayMove({ clock }: Cluster, task: Task): void {
  const { id, config } = task;
  const { tier, kind, sticky, atMostOne } = config.spec;
  const isMovable = tier !== 'preferred' && kind === 'service' && !sticky && !atMostOne;
  assert(isMovable && isHealthy(task), `${id} is moved to make a gap`);
  const [first] = eventsOf(task);
  const hasMoved = first!.message?.endsWith('needs room.');
  assert(!hasMoved || clock.now() - first!.atMs >= 30 * MINUTE, `${id} is moved back and forth`);
}
