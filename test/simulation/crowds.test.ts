/** The storms' checks, on clusters where gaps and preemption for gangs are common and faults are few. */
import { expect, test } from 'vitest';
import { MINUTE, SECOND } from '../../src/model/clock.ts';
import type { JobInput } from '../../src/model/job.ts';
import { stopJob } from '../../src/scheduler/controllers/changes.ts';
import { setQuota } from '../../src/scheduler/jobs/quota.ts';
import { calm } from './calm.ts';
import { batch, service, simulate } from './cluster.ts';
import { Dice } from './random.ts';
import { watchSafety } from './safety.ts';
import { ROLES } from './workload.ts';

const [FIRST = 1, LAST = FIRST] = (process.env.BOREAL_SEEDS ?? '1-10').split('-').map(Number);
const SEEDS = Array.from({ length: LAST - FIRST + 1 }, (_, i) => FIRST + i);

const small = (dice: Dice, name: string): JobInput =>
  service(name, {
    role: dice.pick(ROLES),
    instances: dice.between(2, 8),
    resources: { cpu: dice.pick([0.1, 0.25, 0.5]), gpu: dice.pick([0, 0, 0, 0.25]) },
    constraints: dice.pick<JobInput['constraints']>([{}, {}, { host: 'limit:2' }]),
    env: { START_MS: String(dice.pick([0, 20_000])), STOP_MS: String(dice.pick([0, 5000])) },
    sla: dice.pick([undefined, { percentage: 95, for: '2m' }]),
  });

const large = (dice: Dice, name: string): JobInput =>
  batch(name, {
    role: dice.pick(ROLES),
    instances: dice.between(1, 4),
    gang: dice.pick<JobInput['gang']>([undefined, true, { within: 'rack' }]),
    tier: dice.pick(['preemptible', 'preemptible', 'preemptible', 'preferred']),
    priority: dice.pick([0, 0, 0, 1]),
    resources: { cpu: dice.pick([1, 2, 4, 4]), gpu: dice.pick([0, 0, 0, 0.5, 1]) },
    constraints: dice.pick<JobInput['constraints']>([{}, {}, {}, { rack: 'limit:2' }]),
    command: `sleep ${dice.pick([20, 200, 900])}`,
    timeLimit: dice.pick([undefined, '16m', '2h']),
    env: { STOP_MS: String(dice.pick([0, 5000])) },
  });

test.for(SEEDS)('crowd %i is safe at every step, and comes to rest', async (seed) => {
  const dice = new Dice(seed);
  const hosts = Array.from({ length: dice.between(3, 7) }, () => ({
    attributes: { rack: [dice.pick(['a', 'b'])] },
    resources: { gpu: dice.pick([0, 2000]) },
  }));
  const cluster = await simulate({ seed, hosts, settings: { unlimitedQuota: false } });
  const limit = { cpu: 1e6, ram: 1e6, disk: 1e6, gpu: 1e6 };
  for (const role of ROLES) cluster.write((state) => setQuota(state, role, limit));
  const check = watchSafety(cluster);
  for (const name of ['a', 'b']) cluster.deploy(small(dice, name));

  for (let i = 0; i < 25; i++) {
    cluster.advance(dice.pick([SECOND, 15 * SECOND, 65 * SECOND, 3 * MINUTE]));
    const job = dice.pick(cluster.state.tables.jobs.all());
    const task = dice.pick(cluster.tasks(undefined, dice.pick(['STARTING', 'RUNNING'])));
    const action = dice.pick(['run', 'run', 'run', 'serve', 'stop', 'fail', 'crash']);
    if (action === 'run') cluster.deploy(large(dice, `job${i}`));
    if (action === 'serve') cluster.deploy(small(dice, `web${i}`));
    if (action === 'stop') cluster.change(job.name, stopJob);
    if (action === 'fail' && task) cluster.host(task.host).end(task.id, { state: 'TASK_FAILED' });
    if (action === 'crash') await cluster.crash();
    check();
  }
  calm(cluster, () => {});
  expect(cluster.failures).toEqual([]);
});
