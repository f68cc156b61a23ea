import fc from 'fast-check';
import { expect, test } from 'vitest';
import { service, simulate, specOf } from '../../../test/simulation/cluster.ts';
import {
  anyHosts,
  anyJobs,
  cores,
  preferred,
  run,
  seeded,
  victimsIn,
} from '../../../test/simulation/stories.ts';
import { MINUTE } from '../../model/clock.ts';
import { stopJob } from '../controllers/changes.ts';
import { planJobs } from './plan.ts';

const plan = (cluster, ...jobs) => planJobs(cluster.state, jobs.map(specOf), () => {}).jobs;

function snapshot({ state, commands, observations }) {
  return {
    rows: Object.values(state.tables).map((table) =>
      table.all().map(({ key }) => [key, table.encoded(key)]),
    ),
    offers: state.ledger.hosts().map(({ offer }) => offer),
    accounts: ['www', 'db'].map((role) => state.accounts.consumption(role)),
    traffic: [commands.length, observations.length],
  };
}

test('a plan gives the diff and what becomes of each instance', async () => {
  const cluster = await simulate();
  run(cluster, service('web', cores(1, { instances: 2 })));
  expect(plan(cluster, service('web', cores(2, { instances: 3 })))).toMatchObject([
    {
      result: 'changed',
      diff: [
        { field: 'resources.cpu', from: 1, to: 2 },
        { field: 'instances', from: 2, to: 3 },
      ].toReversed(),
      added: '2',
      replaced: '0-1',
      placements: [{ host: 'host-0' }, { host: 'host-0' }],
      reasons: ['Insufficient: CPU'],
      nearestHost: 'host-0',
      vetoes: [{ detail: 'needs 2 cpu, has none free' }],
    },
  ]);
  expect(plan(cluster, service('web', cores(1)))).toMatchObject([{ removed: '1', placements: [] }]);
  expect(plan(cluster, service('web', cores(1, { instances: 2 })))).toMatchObject([
    { result: 'unchanged', diff: [] },
  ]);
});

test('a plan tries 2,000 instances, and says how many it left out', async () => {
  const cluster = await simulate();
  expect(plan(cluster, service('web', cores(1, { instances: 100_000 })))).toMatchObject([
    { unplaced: '4-1999', untried: 98_000 },
  ]);
});

test('a plan shares room between roles as placement does', async () => {
  const cluster = await simulate();
  const jobs = ['www', 'db'].map((role) => service('web', cores(1, { role, instances: 4 })));
  expect(plan(cluster, ...jobs).map(({ unplaced }) => unplaced)).toEqual(['2-3', '2-3']);
});

test('a plan frees one GPU of a host after another', async () => {
  const cluster = await simulate({ hosts: [{ resources: { gpu: 2000 } }] });
  const both = { resources: { gpu: 1 }, instances: 2 };
  run(cluster, service('low', both));
  expect(plan(cluster, preferred('web', 1, both))).toMatchObject([{ unplaced: '' }]);
});

test('on a quiet cluster a plan changes nothing, and new jobs then land and preempt as planned', async () => {
  let preempted = 0;
  const property = fc.asyncProperty(
    anyHosts,
    anyJobs('old', 6),
    anyJobs('new', 2),
    async (hosts, old, jobs) => {
      const cluster = await simulate({ hosts, settings: { gatherDelayMs: 60 * MINUTE } });
      run(cluster, ...old);
      cluster.advance(2 * MINUTE);
      for (const { config, instance } of cluster.tasks(undefined, 'PENDING')) {
        cluster.change(config.job, stopJob, [{ first: instance, last: instance }]);
      }
      cluster.settle();
      const before = snapshot(cluster);

      const planned = plan(cluster, ...jobs);

      cluster.settle();
      expect(snapshot(cluster)).toEqual(before);
      const earlier = cluster.observed('preemption-claim').length;
      for (const job of jobs) cluster.deploy(job);
      cluster.advance(2 * MINUTE);
      // A plan does not foresee that the victims' replacements may go on to preempt in turn.
      const claims = cluster.observed('preemption-claim').slice(earlier);
      fc.pre(claims.every(({ config }) => config.spec.name.startsWith('new')));
      // Gaps are put off for an hour here.
      fc.pre(planned.every(({ placements }) => placements.every(({ moves }) => !moves)));
      for (const { job, placements } of planned) {
        const landed = cluster
          .tasks(job, 'RUNNING')
          .sort((a, b) => a.instance - b.instance)
          .map(({ id, instance, host }) => ({
            instance,
            host,
            preempts: victimsIn(cluster)
              .filter((victim) => victim.event.previous.message.endsWith(id))
              .map((victim) => `${victim.config.job}/${victim.instance}`)
              .sort(),
          }));
        const names = (tasks) => tasks.map((task) => `${task.job}/${task.instance}`).sort();
        expect(landed).toEqual(
          placements.map((each) => ({ ...each, preempts: names(each.preempts) })),
        );
        preempted += landed.flatMap(({ preempts }) => preempts).length;
      }
    },
  );
  await fc.assert(property, seeded(200));
  expect(preempted).toBeGreaterThan(20);
});
