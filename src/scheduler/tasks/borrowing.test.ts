import { expect, test } from 'vitest';
import { batch, type Simulation, service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, preferred, run, victimNames, victimsIn } from '../../../test/simulation/stories.ts';
import { MINUTE } from '../../model/clock.ts';
import { scaleJob, stopJob } from '../controllers/changes.ts';
import { borrowingOf, quotaStandingOf } from '../explain/borrowing.ts';
import { setQuota } from '../jobs/quota.ts';

const limit = (cluster: Simulation, cpu: number, role = 'www') =>
  cluster.write((state) => setQuota(state, role, { cpu: cpu * 1000, ram: 1e6, disk: 1e7, gpu: 0 }));

/** Hosts have 4 cores. The role `db` has all the quota that it wants. */
async function withQuota(cpu: number, hosts = 2) {
  const cluster = await simulate({ hosts, settings: { unlimitedQuota: false } });
  limit(cluster, cpu);
  limit(cluster, 1000, 'db');
  return cluster;
}

/** One-core tasks that run until they are stopped. */
const work = (name: string, instances: number, more = {}) =>
  batch(name, cores(1, { tier: 'preferred', command: 'serve', instances, ...more }));

/** By instance: P for protected, b for borrowed, and a dot for one that does not run. */
function picture(cluster: Simulation, job: string): string {
  cluster.settle();
  return Array.from({ length: cluster.job(job).instances }, (_, i) => {
    const { status, borrowed } = cluster.task(job, i);
    return status !== 'RUNNING' ? '.' : borrowed ? 'b' : 'P';
  }).join('');
}

test('a batch job beyond its quota runs on idle room, and says how much it borrows', async () => {
  const cluster = await withQuota(3);
  const job = cluster.deploy(work('sweep', 10));
  expect(borrowingOf(cluster.state, job)).toMatchObject({ running: 0, waiting: 7 });
  expect(picture(cluster, 'sweep')).toBe('PPPbbbbb..');
  expect(borrowingOf(cluster.state, job)).toMatchObject({ running: 5, waiting: 2 });
  expect(quotaStandingOf(cluster.state, 'www')).toMatchObject({
    used: { cpu: 3000 },
    beyond: { cpu: 7000 },
    borrowed: { cpu: 5000 },
  });
  await cluster.crash();
  expect(picture(cluster, 'sweep')).toBe('PPPbbbbb..');
});

test('a role with no quota borrows all, and its services and cron jobs are refused', async () => {
  const cluster = await withQuota(0);
  const other = { role: 'new' };
  run(cluster, work('sweep', 2, other));
  expect(picture(cluster, 'sweep')).toBe('bb');
  for (const kind of [{ kind: 'service' }, { kind: 'cron', schedule: '@daily' }])
    expect(() => cluster.deploy(work('x', 1, { ...other, ...kind }))).toThrow(/quota exceeded/);
});

test('quota that comes free goes to a task that runs, with no restart, before one that waits', async () => {
  const cluster = await withQuota(2, 1);
  run(cluster, work('sweep', 6));
  cluster.crashInstance('sweep', 0, 0);
  expect(picture(cluster, 'sweep')).toBe('.PPbb.');
  limit(cluster, 3);
  expect(picture(cluster, 'sweep')).toBe('.PPPb.');
  expect(cluster.launchCount('sweep')).toBe(5);
});

test('a service takes quota from batch tasks, which go on running, and gives it back', async () => {
  const cluster = await withQuota(4);
  run(cluster, work('urgent', 1, { priority: 1 }), work('sweep', 5), preferred('web', 2));
  expect(['urgent', 'sweep', 'web'].map((job) => picture(cluster, job))).toEqual([
    'P',
    'Pbbbb',
    'P',
  ]);
  expect(() => cluster.deploy(preferred('more', 3))).toThrow('limit 4, in use 2, requested 3');
  cluster.change('web', stopJob);
  expect(picture(cluster, 'sweep')).toBe('PPPbb');
  expect(cluster.launchCount('sweep')).toBe(5);
});

test('a quota may be lowered as far as what services use', async () => {
  const cluster = await withQuota(5);
  run(cluster, preferred('web', 2), work('sweep', 3));
  limit(cluster, 3);
  expect(picture(cluster, 'sweep')).toBe('Pbb');
  expect(() => limit(cluster, 1)).toThrow('already uses cpu 2');
});

test('a running job that moves to the preferred tier takes only quota that is free', async () => {
  const cluster = await withQuota(3);
  run(cluster, work('old', 3, { tier: 'preemptible' }), work('new', 2), work('old', 3));
  expect([picture(cluster, 'old'), picture(cluster, 'new')]).toEqual(['Pbb', 'PP']);
  run(cluster, work('old', 3, { tier: 'preemptible' }));
  expect(quotaStandingOf(cluster.state, 'www').borrowed.cpu).toBe(0);
  expect(cluster.launchCount('old')).toBe(3);
});

test('borrowers give way before preemptible tasks, and lose no attempt', async () => {
  const cluster = await withQuota(2);
  run(cluster, service('spare', cores(1, { role: 'ci', instances: 2, priority: 0 })));
  run(cluster, work('sweep', 6, { priority: 9 }));
  run(cluster, work('report', 4, { role: 'db', command: 'sleep 60' }));
  cluster.advance(MINUTE / 2);
  expect(['report', 'sweep', 'spare'].map((job) => picture(cluster, job))).toEqual([
    'PPPP',
    'PP....',
    'PP',
  ]);
  cluster.advance(MINUTE);
  expect(picture(cluster, 'sweep')).toBe('PPbbbb');
  expect(cluster.tasks('sweep').map(({ lineage }) => lineage.failures)).not.toContain(1);
});

test('a job preempts only for the tasks that its quota covers', async () => {
  const cluster = await withQuota(3);
  run(cluster, service('spare', cores(1, { role: 'ci', instances: 8 })), work('sweep', 8));
  cluster.advance(10 * MINUTE);
  expect(picture(cluster, 'sweep')).toBe('PPP.....');
  expect(victimsIn(cluster)).toHaveLength(3);
  limit(cluster, 4);
  cluster.advance(MINUTE);
  expect(picture(cluster, 'sweep')).toBe('PPPP....');
  expect(new Set(victimNames(cluster))).toEqual(new Set(['spare']));
});

test('two jobs of a role do not both preempt with the same quota', async () => {
  const cluster = await withQuota(1);
  run(
    cluster,
    service('spare', cores(1, { role: 'ci', instances: 8 })),
    work('a', 2),
    work('b', 2),
  );
  cluster.advance(10 * MINUTE);
  expect(picture(cluster, 'a') + picture(cluster, 'b')).toBe('P...');
  expect(victimsIn(cluster)).toHaveLength(1);
});

test('what would borrow waits behind work that needs no quota, however long it has waited', async () => {
  const cluster = await withQuota(1, 1);
  run(cluster, preferred('full', 1, { role: 'db', instances: 4 }), work('sweep', 4));
  run(cluster, work('late', 2, { role: 'ci', tier: 'preemptible' }));
  cluster.change('full', scaleJob, 1);
  expect([picture(cluster, 'sweep'), picture(cluster, 'late')]).toEqual(['P...', 'PP']);
});

test('a gang is protected whole or borrows whole', async () => {
  const cluster = await withQuota(3);
  run(cluster, work('train', 4, { gang: true }));
  expect(picture(cluster, 'train')).toBe('bbbb');
  run(cluster, work('small', 1));
  limit(cluster, 4);
  expect([picture(cluster, 'train'), picture(cluster, 'small')]).toEqual(['bbbb', 'P']);
  cluster.change('small', stopJob);
  expect(picture(cluster, 'train')).toBe('PPPP');
  limit(cluster, 3);
  expect(picture(cluster, 'train')).toBe('bbbb');
  expect(cluster.launchCount('train')).toBe(4);
});

test('a gang preempts only once its quota covers every member', async () => {
  const cluster = await withQuota(3);
  run(cluster, service('spare', cores(1, { role: 'ci', instances: 8 })));
  run(cluster, work('train', 4, { gang: true }));
  cluster.advance(10 * MINUTE);
  expect(victimsIn(cluster)).toEqual([]);
  limit(cluster, 4);
  cluster.advance(MINUTE);
  expect([picture(cluster, 'train'), victimsIn(cluster).length]).toEqual(['PPPP', 4]);
});

test('a gang that preempts takes the room of borrowers first', async () => {
  const cluster = await withQuota(0);
  run(cluster, service('spare', cores(1, { role: 'ci', instances: 4 })), work('sweep', 4));
  run(cluster, work('train', 4, { role: 'db', gang: true }));
  cluster.advance(MINUTE);
  expect(victimNames(cluster)).toEqual(Array(4).fill('sweep'));
});

test('room that is held for a borrower is open to work of any tier', async () => {
  const cluster = await withQuota(0, 1);
  run(cluster, work('first', 2, { role: 'db', command: 'sleep 3600' }));
  run(cluster, work('large', 1, { resources: { cpu: 4 } }));
  cluster.advance(2 * MINUTE);
  expect(cluster.state.tables.holds.all()).toMatchObject([{ kind: 'backfill' }]);
  run(cluster, service('web', cores(1, { role: 'ci' })));
  expect(cluster.task('web').status).toBe('RUNNING');
});

test('a change of quota reaches more tasks than one step may change', async () => {
  const cluster = await withQuota(0, 0);
  cluster.addHost({ resources: { cpu: 3e6, ram: 1e6, disk: 1e7 } });
  run(cluster, work('sweep', 2500));
  for (const cpu of [2400, 100]) {
    limit(cluster, cpu);
    cluster.settle();
    expect(cluster.tasks('sweep').filter((task) => !task.borrowed)).toHaveLength(cpu);
  }
});
