/** Follows the runs that reach the disk, which are all that any server has ever acted on. */
import assert from 'node:assert/strict';
import { MINUTE } from '../../src/model/clock.ts';
import type { CronRun } from '../../src/model/cron-run.ts';
import type { Cluster } from '../../src/scheduler/cluster.ts';
import type { Simulation } from './cluster.ts';

export function watchTicks(simulation: Simulation, blame: (error: unknown) => void): void {
  const { disk } = simulation;
  const known = new Set<number>();
  const latest = new Map<string, CronRun>();

  function check(run: CronRun): void {
    const { job, trigger, dueAtMs } = run;
    if (trigger === 'request') return;
    const last = latest.get(job);
    latest.set(job, run);
    if (trigger === 'catch-up') {
      return assert.equal(last?.state, 'missed', `${job} catches up with nothing missed`);
    }
    const tick = `${job}'s tick of ${new Date(dueAtMs).toISOString()}`;
    assert(dueAtMs % MINUTE === 0 && dueAtMs <= simulation.nowMs, `${tick} is not due`);
    assert(dueAtMs > (last?.dueAtMs ?? 0), `${tick} fires twice`);
  }

  disk.onWritten = () => {
    for (const key of known) if (!disk.tables.runs.has(key)) known.delete(key);
    for (const key of [...disk.tables.runs.keys()].sort((a, b) => a - b)) {
      if (known.has(key)) continue;
      known.add(key);
      try {
        check(disk.row<CronRun>('runs', key)!);
      } catch (error) {
        blame(error);
      }
    }
  };
}

/** Call for each server. Only `kill-existing` stops a run for the next, and `wait` always keeps one to follow it. */
export function watchCollisions(
  { tables, indexes }: Cluster,
  blame: (error: unknown) => void,
): void {
  tables.jobs.watch('applied', (before, after) => {
    if (!before || after?.config.spec.kind !== 'cron' || after.version !== before.version) return;
    const isStopped = before.intent.length > 0 && after.intent.length === 0 && !after.deleting;
    if (isStopped && after.policy.onCollision !== 'kill-existing')
      blame(new Error(`a run of ${after.name} is stopped for the next`));
  });
  tables.runs.watch('applied', (before, after) => {
    if (before || after?.state !== 'skipped') return;
    const { job, runs } = indexes.entryOf(after);
    if (job!.policy.onCollision !== 'cancel-new' && !runs.some(({ state }) => state === 'waiting'))
      blame(new Error(`run ${after.key} of ${after.job} is skipped, and none waits`));
  });
}
