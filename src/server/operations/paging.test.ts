import { expect, test } from 'vitest';
import { drain } from '../../../test/simulation/changing.ts';
import { service, simulate } from '../../../test/simulation/cluster.ts';
import type { Cluster } from '../../scheduler/cluster.ts';
import { pendingReasonOf } from '../../scheduler/queue/nearest-fit.ts';
import { findTasks } from '../aurora-api/task-query.ts';
import { THE_SERVER } from './access/caller.ts';
import type { Context } from './context.ts';
import { getDrain } from './hosts.ts';
import { listTasks } from './tasks.ts';

const JOBS = 60;

const LISTINGS: Record<string, (cluster: Cluster) => Promise<unknown[]>> = {
  async REST(cluster) {
    const context = { cluster, caller: THE_SERVER } as Context;
    return (await listTasks(context, { status: 'PENDING', limit: 10_000 })).tasks;
  },
  Aurora: (cluster) => findTasks(cluster, {}, (task) => pendingReasonOf(cluster, task)),
};

/** Each reason takes 2 ms, as with thousands of hosts. */
function withSlowReasons(state: Cluster) {
  const spent = { totalMs: 0, longestMs: 0 };
  let pausedAtMs = 0;
  const reasonOf = state.nearestFit.pendingReason.bind(state.nearestFit);
  state.nearestFit.pendingReason = (...args) => {
    spent.longestMs = Math.max(spent.longestMs, (spent.totalMs += 2) - pausedAtMs);
    return reasonOf(...args);
  };
  const soon = (run: () => void): void => {
    pausedAtMs = spent.totalMs;
    setImmediate(run);
  };
  const clock = { ...state.clock, elapsed: () => spent.totalMs, soon };
  return { cluster: { ...state, clock }, spent };
}

test.each(Object.keys(LISTINGS))(
  'in %s, a list of waiting tasks pauses between passes over the hosts',
  async (api) => {
    const simulation = await simulate({ hosts: 3 });
    for (let i = 0; i < JOBS; i++)
      simulation.deploy(service(`job-${i}`, { resources: { cpu: 10 + i } }));
    simulation.settle();

    const { cluster, spent } = withSlowReasons(simulation.state);
    expect(await LISTINGS[api]!(cluster)).toHaveLength(JOBS);
    expect(spent).toEqual({ totalMs: 2 * JOBS, longestMs: 4 });
  },
);

test('a drain pauses between the reasons why its tasks wait', async () => {
  const simulation = await simulate({ hosts: 1 });
  for (let i = 0; i < 10; i++) simulation.deploy(service(`job-${i}`, { resources: { cpu: 0.1 } }));
  simulation.settle();
  drain(simulation, 'host-0');

  const { cluster, spent } = withSlowReasons(simulation.state);
  const { tasks } = await getDrain({ cluster } as Context, 'host-0');
  expect(tasks.map(({ waitingOn }) => waitingOn?.kind)).toEqual(Array(10).fill('placement'));
  expect(spent).toEqual({ totalMs: 20, longestMs: 4 });
});
