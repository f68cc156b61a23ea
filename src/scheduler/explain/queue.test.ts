import { expect, test } from 'vitest';
import { batch, service, simulate, specOf } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, preferred, run } from '../../../test/simulation/stories.ts';
import { MINUTE, SECOND } from '../../model/clock.ts';
import { deleteJob } from '../controllers/changes.ts';
import { planJobs } from './plan.ts';
import { forecast } from './queue.ts';
import { runToEnd } from './rehearsal.ts';
import { explaining, explainJob } from './why.ts';

const sleeps = (name, cpu, seconds, more = {}) =>
  batch(name, cores(cpu, { command: `sleep ${seconds}`, ...more }));
const why = (cluster, name) => explainJob(cluster.state, cluster.job(name));

/** With times in whole minutes from now. */
function queueOf(cluster) {
  const minutes = (time) => time && Math.round((Date.parse(time) - cluster.nowMs) / MINUTE);
  return runToEnd(forecast(cluster.state)).queue.map((entry) => ({
    ...entry,
    name: entry.job.split('/')[2],
    expected: minutes(entry.expectedStart),
    by: minutes(entry.startsBy),
  }));
}

test('each job has a position, a time, and those that it waits for', async () => {
  const cluster = await simulate();
  run(cluster, sleeps('first', 4, 600, { timeLimit: '30m' }));
  run(cluster, sleeps('second', 4, 1200, { timeLimit: '1h' }), sleeps('huge', 64, 1));
  run(cluster, sleeps('third', 2, 1800, { timeLimit: '90m', instances: 4 }));
  run(cluster, sleeps('fourth', 4, 5, { timeLimit: '1d' }));

  const queue = queueOf(cluster);
  expect(queue).toMatchObject([
    {
      name: 'second',
      position: 1,
      expected: 10,
      by: 30,
      behind: [],
      holds: ['host-0'],
      heldBy: [{ job: 'www/devel/first', tasks: 1 }],
    },
    {
      name: 'third',
      position: 2,
      waiting: 4,
      expected: 30,
      by: null,
      behind: ['www/devel/second'],
    },
    { name: 'fourth', position: 3, expected: 90 },
    {
      name: 'huge',
      position: 4,
      expected: null,
      reason: expect.stringMatching(/^Waiting will not help: it needs 64 cpu/),
    },
  ]);
  expect(why(cluster, 'fourth').queue).toMatchObject({
    position: 3,
    expectedStart: queue[2].expectedStart,
  });
  // These tasks do take a third of their limits.
  expect(Math.round(cluster.until(() => cluster.launchCount('fourth') === 1) / MINUTE)).toBe(90);
});

test('it gives no time where nothing is known, or a task has outlasted its estimate', async () => {
  const cluster = await simulate();
  run(cluster, sleeps('a', 4, 600), sleeps('b', 4, 6000), sleeps('c', 4, 5));
  expect(queueOf(cluster)).toMatchObject([
    { name: 'b', expected: null, by: null, heldBy: [{ job: 'www/devel/a', until: null }] },
    { name: 'c', expected: null },
  ]);

  cluster.advance(11 * MINUTE);
  expect(queueOf(cluster)).toMatchObject([{ name: 'c', expected: 9, by: null }]);
  cluster.advance(10 * MINUTE);
  expect(queueOf(cluster)).toMatchObject([{ name: 'c', expected: null }]);
});

test('behind services it names them, and a preemptor is first and soon', async () => {
  const cluster = await simulate();
  run(cluster, service('web', cores(4)), sleeps('job', 1, 5), preferred('urgent', 4));
  expect(queueOf(cluster)).toMatchObject([
    { name: 'urgent', expected: 0, reason: 'It is about to preempt less important tasks.' },
    { name: 'job', expected: null, heldBy: [{ job: 'www/devel/web', until: null }] },
  ]);
});

test('another role’s job waits for a share of a long queue, not for all of it', async () => {
  const cluster = await simulate();
  run(cluster, sleeps('flood', 1, 600, { timeLimit: '30m', instances: 5000 }));
  run(cluster, sleeps('other', 1, 600, { timeLimit: '30m', role: 'ml' }));
  expect(queueOf(cluster).find(({ name }) => name === 'other').expected).toBe(10);
});

test('jobs may come and go while it is worked out', async () => {
  const cluster = await simulate();
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  for (let stopAt = 0; stopAt < 20; stopAt++) {
    run(
      cluster,
      ...names.map((name, i) =>
        sleeps(name, 2, 600, { timeLimit: '30m', gang: i % 2 === 0, instances: 2 }),
      ),
    );
    const steps = forecast(cluster.state);
    for (let i = 0; i < stopAt; i++) steps.next();
    for (const name of names) cluster.change(name, deleteJob);
    cluster.until(() => cluster.state.tables.jobs.size === 0);
    expect(runToEnd(steps)?.total ?? 0).toBeLessThan(names.length);
  }
});

test('why offers a time limit with which a job would start now, and it does', async () => {
  const cluster = await simulate();
  run(
    cluster,
    sleeps('first', 2, 1700, { timeLimit: '30m' }),
    sleeps('big', 4, 60, { role: 'ml' }),
  );
  run(cluster, sleeps('mine', 1, 60));

  const [{ text, change }] = why(cluster, 'mine').groups[0].suggestions;
  expect(text).toBe('with a time limit of 20m it would start now');
  run(cluster, sleeps('mine', 1, 60, change));
  expect(hostsOf(cluster, 'mine')).toEqual(['host-0']);
});

test.for([180, 400])(
  'why counts what a change would place, of %i instances of which some have finished',
  async (instances) => {
    const cluster = await simulate({
      hosts: Array.from({ length: 4 }, () => ({ resources: { cpu: 5000, ram: 65_536 } })),
    });
    const job = (more) => sleeps('sweep', 2, 100, { instances, ...more });
    run(cluster, job());
    cluster.advance(450 * SECOND);
    const running = hostsOf(cluster, 'sweep').length;
    expect(cluster.tasks('sweep', 'FINISHED')).toHaveLength(32);

    const { change, fits } = why(cluster, 'sweep').groups[0].suggestions.find(
      ({ change }) => change.resources,
    );
    run(cluster, job(change));
    expect([fits, cluster.tasks('sweep', 'RUNNING').length]).toEqual([12, running + 12]);
  },
);

test('nobody is said to wait behind a gang that can never start', async () => {
  const cluster = await simulate({ hosts: 1 });
  run(cluster, sleeps('hog', 4, 600));
  run(cluster, sleeps('huge', 4, 60, { role: 'ml', instances: 2, gang: true }));
  run(cluster, sleeps('next', 4, 60));
  expect(queueOf(cluster).map(({ behind }) => behind)).toEqual([[], []]);
  expect(why(cluster, 'next').queue?.behind).toEqual([]);
});

test('a job that is kept out of held room is not expected before the holder', async () => {
  const cluster = await simulate({ hosts: 2 });
  run(cluster, sleeps('endless', 1, 99_999));
  run(cluster, sleeps('gang', 4, 60, { role: 'ml', instances: 2, gang: true }));
  run(cluster, sleeps('small', 1, 5, { role: 'new' }));
  expect(queueOf(cluster)).toMatchObject([
    { name: 'gang', expected: null },
    { name: 'small', expected: null },
  ]);
});

test('nor is one whose estimate is short enough, but whose lack of a limit could break a promise', async () => {
  const cluster = await simulate();
  run(cluster, sleeps('earlier', 1, 5));
  cluster.advance(MINUTE);
  run(cluster, sleeps('first', 2, 600, { timeLimit: '30m' }));
  run(cluster, sleeps('big', 4, 600, { role: 'ml', timeLimit: '30m' }), sleeps('small', 1, 5));
  expect(queueOf(cluster)).toMatchObject([
    { name: 'big', expected: 10 },
    { name: 'small', expected: 20 },
  ]);
  expect(why(cluster, 'small').groups[0].summary).toBe(
    'The free room on host-0 is held for ml/devel/big.',
  );
});

test('why answers for a job that is deleted while its start is forecast', async () => {
  const cluster = await simulate();
  run(cluster, sleeps('first', 3, 600), sleeps('next', 4, 5));
  const steps = explaining(cluster.state, cluster.job('next'));
  steps.next();
  cluster.change('next', deleteJob);
  cluster.until(() => cluster.state.tables.jobs.size === 1);
  expect(runToEnd(steps).groups[0].suggestions).toEqual([]);
});

test('why does not say that no host has room, of a gang with room for one member', async () => {
  const cluster = await simulate({ hosts: 2 });
  run(cluster, service('web', cores(4)), sleeps('gang', 4, 60, { instances: 2, gang: true }));
  expect(why(cluster, 'gang').groups[0].obstacles).toMatchObject([
    { hosts: 1, detail: 'needs 4 cpu; none of these has any free' },
  ]);
});

test('a job beyond its quota is marked as borrowing', async () => {
  const cluster = await simulate({ settings: { unlimitedQuota: false } });
  run(cluster, service('web', cores(4)), sleeps('beyond', 1, 5, { tier: 'preferred' }));
  run(cluster, sleeps('usual', 1, 5));
  expect(queueOf(cluster)).toMatchObject([
    { name: 'usual', borrows: false },
    { name: 'beyond', borrows: true },
  ]);
});

test('a job that is kept out of held room may be deleted while the queue is worked out', async () => {
  const cluster = await simulate();
  run(cluster, sleeps('endless', 1, 99_999), sleeps('big', 4, 60, { role: 'ml' }));
  run(cluster, sleeps('small', 1, 5), sleeps('other', 4, 5, { role: 'ml' }));
  const steps = forecast(cluster.state);
  for (let i = 0; i < 4; i++) steps.next();
  cluster.change('small', deleteJob);
  cluster.until(() => cluster.state.tables.jobs.size === 3);
  expect(runToEnd(steps).total).toBe(2);
});

test('a job that preempts by priority is ahead of one that holds room', async () => {
  const cluster = await simulate({ hosts: 2 });
  run(cluster, sleeps('running', 4, 600, { instances: 2, timeLimit: '30m' }));
  run(cluster, sleeps('low', 4, 60), sleeps('high', 4, 60, { priority: 5 }));
  expect(queueOf(cluster)).toMatchObject([{ name: 'high', behind: [] }, { name: 'low' }]);
});

test('plan and why speak of a gang for which one host is free and one is not', async () => {
  const cluster = await simulate({ hosts: 2 });
  const gang = (instances) => sleeps('gang', 4, 60, { role: 'ml', instances, gang: true });
  const reasons = (job) => planJobs(cluster.state, [specOf(job)], () => {}).jobs[0].reasons;
  run(cluster, sleeps('first', 2, 600));
  expect(reasons(gang(3)).join()).toMatch(/^Waiting will not help: its 3 instances must start/);

  run(cluster, gang(2));
  const { waitingOn, suggestions } = why(cluster, 'gang').groups[0];
  expect(waitingOn.map(({ detail }) => detail.split(', and ')[1]).sort()).toEqual([
    'comes free as batch tasks there end',
    'is free already',
  ]);
  expect(suggestions[0].text).toBe('cpu 2 or less fits on 2 hosts, enough for both');
  expect(reasons({ ...gang(2), role: 'urgent', resources: { cpu: 3 }, timeLimit: '1s' })).toEqual([
    'Its 2 instances start together, and there is room for only 1 now.',
  ]);
});
