import { expect, test } from 'vitest';
import { service, simulate } from '../../../test/simulation/cluster.ts';
import type { Cluster } from '../../scheduler/cluster.ts';
import { pendingReasonOf } from '../../scheduler/queue/nearest-fit.ts';
import { findTasks } from '../aurora-api/task-query.ts';
import { THE_SERVER } from './access/caller.ts';
import type { Context } from './context.ts';
import { listTasks } from './tasks.ts';

const JOBS = 60;

const LISTINGS: Record<string, (cluster: Cluster) => Promise<unknown[]>> = {
  async REST(cluster) {
    const context = { cluster, caller: THE_SERVER } as Context;
    return (await listTasks(context, { status: 'PENDING', limit: 10_000 })).tasks;
  },
  Aurora: (cluster) => findTasks(cluster, {}, (task) => pendingReasonOf(cluster, task)),
};

test.each(Object.keys(LISTINGS))(
  'in %s, a list of waiting tasks pauses between passes over the hosts',
  async (api) => {
    const simulation = await simulate({ hosts: 3 });
    for (let i = 0; i < JOBS; i++)
      simulation.deploy(service(`job-${i}`, { resources: { cpu: 10 + i } }));
    simulation.settle();

    // Each reason takes 2 ms, as with thousands of hosts.
    let [nowMs, pausedAtMs, longestMs] = [0, 0, 0];
    const { state } = simulation;
    const reasonOf = state.nearestFit.pendingReason.bind(state.nearestFit);
    state.nearestFit.pendingReason = (...args) => {
      longestMs = Math.max(longestMs, (nowMs += 2) - pausedAtMs);
      return reasonOf(...args);
    };
    const soon = (run: () => void): void => {
      pausedAtMs = nowMs;
      setImmediate(run);
    };
    const cluster = { ...state, clock: { ...state.clock, elapsed: () => nowMs, soon } };
    expect(await LISTINGS[api]!(cluster)).toHaveLength(JOBS);
    expect([nowMs, longestMs]).toEqual([2 * JOBS, 4]);
  },
);
