import { expect, test } from 'vitest';
import {
  CRASHES,
  NEVER_STARTS,
  outcome,
  releases,
  roll,
  steer,
  updateOf,
  watchServing,
  web,
} from '../../../test/simulation/changing.ts';
import { type Simulation, specOf } from '../../../test/simulation/cluster.ts';
import { watchSafety } from '../../../test/simulation/safety.ts';
import { running } from '../../../test/simulation/telling.ts';
import { MINUTE, SECOND } from '../../model/clock.ts';
import type { JobInput } from '../../model/job.ts';
import { planJobs } from '../explain/plan.ts';
import { findDefinition } from '../jobs/revisions.ts';
import { applyJob, restartJob, revertJob } from './changes.ts';
import { abortUpdate, pauseUpdate, rollBack } from './update-control.ts';

const release = (n: number, fields: Partial<JobInput> = {}) => web(n, { instances: 3, ...fields });
const revert = (cluster: Simulation, version: number) =>
  cluster.write((state) => revertJob(state, cluster.job('web'), version));

/** Release 2 is stuck at instance 0. */
async function stuck(fields: Partial<JobInput> = {}): Promise<Simulation> {
  const cluster = await running(release(1, fields));
  watchSafety(cluster);
  roll(cluster, release(2, { ...fields, ...NEVER_STARTS }));
  cluster.advance(MINUTE);
  return cluster;
}

test('a fixed release takes over from a stuck one, as its plan says', async () => {
  const cluster = await stuck();
  const { jobs } = planJobs(cluster.state, [specOf(release(3))], () => 0);
  expect(jobs).toMatchObject([{ superseded: 1, rollbackVersion: 1, replaced: '0-2' }]);

  expect(roll(cluster, release(3)).superseded).toMatchObject({
    status: 'ABORTED',
    supersededBy: 3,
  });
  expect(roll(cluster, release(3))).toMatchObject({ result: 'unchanged', update: { key: 2 } });
  expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_FORWARD', '3 3 3']);
  expect(cluster.job('web').since.cause).toBe('changed, taking over from update 1');
});

test.for([1, 30])(
  'a rollback returns to the last good version, past %i stuck ones',
  async (count) => {
    const cluster = await stuck();
    for (let i = 1; i < count; i++) roll(cluster, release(2 + i, NEVER_STARTS));
    roll(cluster, release(99, CRASHES));

    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '1 1 1']);
    const job = cluster.job('web');
    expect([job.since.cause, job.config.spec.env.RELEASE]).toEqual([
      'rolled back to version 1',
      '1',
    ]);
    expect(cluster.state.tables.versions.size).toBeLessThanOrEqual(21);
    if (count > 20) expect(() => findDefinition(cluster.state, job, 2)).toThrow('has no version 2');
  },
);

test.for(['aborted', 'failed'])('and past one that was %s', async (how) => {
  const cluster = await stuck({ update: { rollback: false } });
  if (how === 'aborted') steer(cluster, abortUpdate);
  outcome(cluster);
  roll(cluster, release(3, CRASHES));

  expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '1 1 1']);
  expect(cluster.job('web').config.spec.env.RELEASE).toBe('1');
});

test('a release that went through is the good one from then on', async () => {
  const cluster = await stuck();
  roll(cluster, release(3));
  outcome(cluster);
  roll(cluster, release(4, CRASHES));

  expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '3 3 3']);
});

test('a revert takes over, and leaves alone the instances that were not reached', async () => {
  const cluster = await stuck();
  revert(cluster, 1);

  expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_FORWARD', '1 1 1']);
  expect(cluster.launchCount('web')).toBe(5);
});

test('the instance that is down goes first, so that the SLA does not hold up the fix', async () => {
  const sla = { count: 2 };
  const cluster = await running(release(1, { sla }));
  const fewest = watchServing(cluster);
  roll(cluster, release(2, { sla }));
  cluster.until(() => releases(cluster) === '2 2 1' && cluster.task('web', 1).status === 'RUNNING');
  cluster.host('host-0').setReady(cluster.task('web', 1).id, false);
  cluster.advance(MINUTE);
  roll(cluster, release(3, { sla }));
  cluster.advance(5 * SECOND);

  expect(releases(cluster)).toBe('2 3 1');
  expect([outcome(cluster), releases(cluster), fewest()]).toEqual(['ROLLED_FORWARD', '3 3 3', 2]);
});

test('a change that does not replace the stuck task still watches it', async () => {
  const cluster = await running(web(1));
  roll(cluster, web(2, NEVER_STARTS));
  for (const deadline of ['2m', '1m'])
    roll(cluster, web(2, { ...NEVER_STARTS, update: { deadline } }));

  expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '1']);
  expect(cluster.launchCount('web')).toBe(3);
});

test('a surge that is taken over never stops serving', async () => {
  const update = { surge: true };
  const cluster = await stuck({ update });
  const fewest = watchServing(cluster);
  roll(cluster, release(3, { update }));

  expect([outcome(cluster), releases(cluster), fewest()]).toEqual(['ROLLED_FORWARD', '3 3 3', 3]);
});

test('a paused rollback is taken over too, across a restart of the server', async () => {
  const cluster = await stuck();
  steer(cluster, rollBack);
  steer(cluster, pauseUpdate);
  roll(cluster, release(3, CRASHES));
  await cluster.crash({ commit: 'written' });

  expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '1 1 1']);
  expect(cluster.job('web').since.cause).toBe('rolled back to version 1');
});

test('a restart is ended by a change, and not by the same file', async () => {
  const cluster = await running(release(1));
  cluster.write((state) => restartJob(state, cluster.job('web')));
  expect(roll(cluster, release(1)).result).toBe('unchanged');
  expect(updateOf(cluster).status).toBe('ROLLING_FORWARD');

  expect(roll(cluster, release(2)).superseded?.kind).toBe('restart');
  expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_FORWARD', '2 2 2']);
});

test('an exclusive change is refused, and the update goes on', async () => {
  const cluster = await stuck();
  const change = () =>
    cluster.write((state) => applyJob(state, specOf(release(3)), { exclusive: true }));

  expect(change).toThrow('is in the middle of update 1');
  expect(updateOf(cluster).status).toBe('ROLLING_FORWARD');
});
