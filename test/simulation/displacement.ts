/** Nobody is stopped or moved for a gang that will then lack room. */
import assert from 'node:assert/strict';
import { withinOf } from '../../src/model/gang.ts';
import { isOnHost, isStopping } from '../../src/model/status.ts';
import type { Config, Task } from '../../src/model/task.ts';
import type { Cluster } from '../../src/scheduler/cluster.ts';
import { footprintOf, leftOn } from './recount.ts';

/** Call for each server. Watchers run when a transaction is over, so they see where it led. */
export function watchDisplacement(cluster: Cluster, blame: (error: unknown) => void): void {
  cluster.tables.tasks.watch('applied', (before, after) => {
    const config = after && after.eviction !== before?.eviction && gainerOf(cluster, after);
    try {
      if (config && config.spec.gang) checkHasRoom(cluster, config, after);
    } catch (error) {
      blame(error);
    }
  });
}

function gainerOf({ indexes, tables }: Cluster, { eviction }: Task): Config | undefined {
  if (eviction?.gap) return indexes.job(eviction.by!)?.intent[0]?.config;
  const by = eviction?.cause === 'preemption' ? indexes.task(eviction.by!) : undefined;
  // A task that would outlast a promise is stopped for room that has been held all along.
  return by && tables.holds.get(by.key)?.kind !== 'backfill' ? by.config : undefined;
}

function checkHasRoom(cluster: Cluster, config: Config, victim: Task): void {
  const { tables, ledger } = cluster;
  const why = `${victim.id} is displaced for ${config.job}, which`;
  const tasks = tables.tasks.all();
  const members = tasks.filter((task) => task.config === config && task.status === 'PENDING');
  const holds = members.flatMap(({ key }) => tables.holds.get(key) ?? []);
  const held = holds.filter((hold) => hold.kind === 'preemption');
  assert.equal(held.length, ledger.instancesOf(config), `${why} has holds for only some members`);
  assert.equal(
    new Set(held.map((hold) => hold.expiresAtMs)).size,
    1,
    `${why} will lose some early`,
  );

  const within = withinOf(config.spec);
  const hosts = held.map(({ host }) => ledger.host(host)!.host);
  const values = new Set(hosts.map(({ attributes }) => within && attributes[within]![0]));
  assert.equal(values.size, 1, `${why} would be spread out`);
  for (const host of new Set(hosts)) {
    const here = held.filter((hold) => hold.host === host.name);
    const staying = tasks.filter(
      ({ key, status, host: name }) =>
        name === host.name &&
        isOnHost(status) &&
        !isStopping(status) &&
        !here.some(({ awaited }) => awaited.includes(key)),
    );
    const users = [...staying, ...here.map(() => members[0]!)];
    const left = leftOn(
      host,
      users.map((task) => footprintOf(cluster, task)),
    );
    const gpus = left.devices.reduce((a, b) => a + b, 0) - here.length * config.spec.resources.gpu;
    const least = Math.min(left.cpu, left.revocableCpu, left.ram, left.disk, gpus);
    assert(least >= 0, `${why} will not fit on ${host.name}`);
  }
}
