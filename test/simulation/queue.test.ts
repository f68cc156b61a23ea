/** Seeded queues of batch jobs and gangs, on a cluster with no faults but the server's own crashes. */
import { expect, test } from 'vitest';
import { DAY, MINUTE, SECOND } from '../../src/model/clock.ts';
import { isEnded } from '../../src/model/status.ts';
import { whyNever } from '../../src/scheduler/explain/obstacles.ts';
import { forecast } from '../../src/scheduler/explain/queue.ts';
import { runToEnd } from '../../src/scheduler/explain/rehearsal.ts';
import { batch, simulate } from './cluster.ts';
import { Dice, seedsToRun } from './random.ts';
import { randomHost } from './workload.ts';

function randomJob(dice: Dice, name: string, limited: number) {
  const limit = dice.pick([20, 120, 900, 20_000]);
  const seconds = Math.ceil(limit * dice.pick([0.01, 0.3, 0.6, 1]));
  return batch(name, {
    role: dice.pick(['a', 'b', 'c']),
    command: `sleep ${seconds}; exit ${dice.pick([0, 0, 0, 1])}`,
    instances: dice.pick([1, 1, 2, 3, 6]),
    maxFailures: dice.pick([1, 2]),
    resources: { cpu: dice.pick([0.5, 1, 2, 4]), gpu: dice.pick([0, 0, 0, 0.25, 0.5, 1, 2]) },
    constraints: dice.pick([{}, {}, {}, { host: 'limit:1' }, { rack: 'limit:2' }, { rack: 'a,b' }]),
    gang: dice.pick([undefined, undefined, true, { within: 'rack' }]),
    timeLimit: dice.chance(limited) ? `${limit}s` : undefined,
  });
}

async function storm(seed: number): Promise<number> {
  const dice = new Dice(seed);
  const hosts = Array.from({ length: dice.between(1, 6) }, () => randomHost(dice));
  const cluster = await simulate({ seed, hosts });
  const limited = dice.pick([0, 0.8, 1, 1]);
  /** By job. */
  const promises = new Map<string, number>();
  const broken: string[] = [];
  let promised = 0;
  const watch = (): void => {
    const { tables } = cluster.state;
    tables.tasks.watch('applied', (before, after) => {
      if (before?.status !== 'PENDING' || after?.status !== 'ASSIGNED') return;
      if (cluster.nowMs > (promises.get(after.config.job) ?? Infinity)) broken.push(after.id);
      promises.delete(after.config.job);
    });
    tables.holds.watch('applied', (_, after) => {
      if (after?.kind !== 'backfill' || !after.byMs || tables.holds.get(after.key) !== after)
        return;
      if (!promises.has(after.config.job)) promised++;
      promises.set(
        after.config.job,
        Math.min(after.byMs, promises.get(after.config.job) ?? Infinity),
      );
    });
  };
  watch();
  cluster.onLoaded = watch;

  for (let i = 0; i < 30; i++) {
    cluster.deploy(randomJob(dice, `job${i}`, limited));
    cluster.advance(dice.pick([0, SECOND, MINUTE, 20 * MINUTE]));
    cluster.settle();
    const { queue } = runToEnd(forecast(cluster.state));
    expect(queue.map(({ position }) => position)).toEqual(queue.map((_, place) => place + 1));
    expect(new Set(queue.map(({ job }) => job))).toEqual(
      new Set(cluster.tasks(undefined, 'PENDING').map(({ config }) => config.job)),
    );
    if (dice.chance(0.1)) await cluster.crash();
  }
  cluster.advance(20 * DAY);

  const { ledger, tables } = cluster.state;
  const stuck = cluster
    .tasks()
    .filter(({ status, config }) => !isEnded(status) && !whyNever(ledger, config));
  expect(stuck.map(({ id }) => id)).toEqual([]);
  expect([broken, tables.holds.all()]).toEqual([[], []]);
  expect(cluster.observed('preemption-claim')).toEqual([]);
  expect(cluster.commanded('kill').filter(({ taskId }) => !gangs(cluster).has(taskId))).toEqual([]);
  return promised;
}

/** The members of a gang are stopped when one of them fails. */
const gangs = (cluster) =>
  new Set(
    cluster.commanded('launch').flatMap(({ task }) => (task.config.spec.gang ? task.id : [])),
  );

test.for(seedsToRun(20))(
  'seed %i: all that could fit starts, and by when it was promised',
  async (seed) => {
    await storm(seed);
  },
);

test('the queues do make promises', async () => {
  expect((await storm(1)) + (await storm(2)) + (await storm(3))).toBeGreaterThan(5);
});
