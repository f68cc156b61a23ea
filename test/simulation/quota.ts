/** What must hold of quota and of borrowing, worked out from the rows. */
import assert from 'node:assert/strict';
import { NO_RESOURCES, plus, RESOURCE_NAMES, type Resources } from '../../src/model/resources.ts';
import { isOnHost } from '../../src/model/status.ts';
import type { Config, Task } from '../../src/model/task.ts';
import type { Cluster } from '../../src/scheduler/cluster.ts';
import { chargeOf, firstCopiesOf } from './recount.ts';

const mayBorrow = ({ spec }: Config): boolean => spec.kind === 'batch' && spec.tier === 'preferred';
const reserves = ({ spec }: Config): boolean => spec.kind !== 'batch';

const sizeOf = (rows: readonly { config: Config }[]): Resources =>
  rows.reduce((sum, { config }) => plus(sum, config.spec.resources), NO_RESOURCES);

const isWithin = (amount: Resources, limit: Resources): boolean =>
  RESOURCE_NAMES.every((name) => amount[name] <= limit[name]);

const limitOf = ({ indexes }: Cluster, role: string): Resources =>
  indexes.quotas.get(role)?.limit ?? NO_RESOURCES;

/** What the role's services, system jobs and cron jobs are charged. */
export const reservedBy = (cluster: Cluster, role: string): Resources =>
  chargeOf(cluster, cluster.tables.tasks.all(), role, reserves);

function useOf(cluster: Cluster, role: string) {
  const isOurs = ({ config }: { config: Config }): boolean =>
    config.spec.role === role && mayBorrow(config);
  const placed = cluster.tables.tasks.all().filter((task) => isOurs(task) && isOnHost(task.status));
  const promised = cluster.tables.holds.all().filter((h) => isOurs(h) && h.kind === 'preemption');
  const borrowers = placed.filter((task) => task.borrowed);
  const covered = placed.filter((task) => !task.borrowed);
  const taken = sizeOf([...covered, ...promised]);
  const free = plus(plus(limitOf(cluster, role), reservedBy(cluster, role), -1), taken, -1);
  return { borrowers, covered, taken, free };
}

export function checkQuotas(cluster: Cluster, tasks: readonly Task[]): void {
  const { tables, accounts, quotaUse } = cluster;
  for (const { id, config, borrowed, status } of tasks) {
    if (borrowed) assert(mayBorrow(config), `${id} borrows, though it is no preferred batch task`);
    if (status === 'PENDING') assert(!borrowed, `${id} borrows before it has a host`);
  }
  for (const role of accounts.roles()) {
    const { borrowers, covered, taken } = useOf(cluster, role);
    assert.deepEqual(accounts.reserved(role), reservedBy(cluster, role), `what ${role} reserves`);
    assert.deepEqual(quotaUse.takenBy(role), taken, `what the batch tasks of ${role} have taken`);
    assert.deepEqual(quotaUse.borrowedBy(role), sizeOf(borrowers), `what ${role} borrows`);
    // A drain's second copy, and a system job's task on a new host, are never refused.
    const used = tables.jobs
      .all()
      .filter(({ config: { spec } }) => spec.role === role && spec.kind !== 'system')
      .reduce(
        (sum, job) => plus(sum, firstCopiesOf(cluster, tasks, job, reserves)),
        sizeOf(covered),
      );
    assert(isWithin(used, limitOf(cluster, role)), `${role} is protected beyond its quota`);
    for (const { id, config } of borrowers.filter((task) => task.config.spec.gang))
      assert(!covered.some((task) => task.config === config), `${id} borrows without its gang`);
    if (!quotaUse.unsettled.has(role)) checkIsDivided(cluster, role);
  }
}

/** Nothing borrows while quota is free for it, and no batch task keeps quota that is not there. */
export function checkIsDivided(cluster: Cluster, role: string): void {
  const { borrowers, covered, free } = useOf(cluster, role);
  for (const task of borrowers) {
    const { config } = task;
    const together = config.spec.gang ? borrowers.filter((each) => each.config === config) : [task];
    assert(!fitsIn(free, sizeOf(together)), `${task.id} borrows although quota is free`);
  }
  for (const { id, config } of covered) {
    const isOwed = RESOURCE_NAMES.some((name) => free[name] < 0 && config.spec.resources[name] > 0);
    assert(!isOwed, `${id} keeps quota that its role does not have`);
  }
}

const fitsIn = (free: Resources, size: Resources): boolean =>
  RESOURCE_NAMES.every((name) => size[name] === 0 || size[name] <= free[name]);

/** Whether a waiting task, with its gang, is beyond its role's quota. */
export function wouldBorrow(cluster: Cluster, task: Task): boolean {
  const { config } = task;
  if (!mayBorrow(config)) return false;
  const waiting = cluster.tables.tasks.all().filter((t) => t.config === config && !t.host);
  const size = sizeOf(config.spec.gang ? waiting : [task]);
  return !fitsIn(useOf(cluster, config.spec.role).free, size);
}
