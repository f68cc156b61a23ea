import { expect, test } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, run } from '../../../test/simulation/stories.ts';
import { DAY, HOUR, MINUTE } from '../../model/clock.ts';
import { stopJob } from '../controllers/changes.ts';

const sleeps = (name, role, seconds, more = {}) =>
  batch(name, cores(4, { role, command: `sleep ${seconds}`, ...more }));

/** Queues the jobs behind a service that fills the one host, and returns the order in which they start. */
function orderOf(cluster, ...jobs) {
  run(
    cluster,
    service('gate', cores(4, { role: 'gate', command: `serve ${cluster.nowMs}` })),
    ...jobs,
  );
  const started = cluster.host('host-0').started;
  const before = started.length;
  cluster.change('gate', stopJob);
  cluster.until(() => started.length === before + jobs.length);
  return started.slice(before).map(({ job }) => job.split('/')[2]);
}

test.for([
  ['at once', 0, ['b', 'a']],
  ['after a restart', 'restart', ['b', 'a']],
])('a role that has just used the cluster goes second, %s', async ([, pause, order]) => {
  const cluster = await simulate();
  run(cluster, sleeps('earlier', 'a', 600, { timeLimit: '11m' }));
  cluster.advance(11 * MINUTE);
  if (pause === 'restart') await cluster.crash();
  expect(orderOf(cluster, sleeps('a', 'a', 5), sleeps('b', 'b', 5))).toEqual(order);
});

test('use fades, so that an hour of yesterday’s counts for less than ten minutes of today’s', async () => {
  const cluster = await simulate();
  run(cluster, sleeps('old', 'a', 3600, { timeLimit: '2h' }));
  cluster.advance(DAY + HOUR);
  run(cluster, sleeps('new', 'b', 600, { timeLimit: '2h' }));
  cluster.advance(11 * MINUTE);
  expect(orderOf(cluster, sleeps('b', 'b', 5), sleeps('a', 'a', 5))).toEqual(['a', 'b']);
});

test('roles share a busy cluster by their weights, whatever their tasks take', async () => {
  const cluster = await simulate({ hosts: 10 });
  cluster.write(({ tables }) => tables.quotas.put({ key: 1, role: 'a', weight: 3 }));
  const flood = (role, seconds) => sleeps(role, role, seconds, { ...cores(1), instances: 4000 });
  run(cluster, flood('b', 13), flood('a', 47));
  cluster.advance(2 * MINUTE);
  const counts = Array.from({ length: 20 }, () => {
    cluster.advance(7000);
    return cluster.tasks('a', 'RUNNING').length;
  });
  expect(Math.min(...counts)).toBeGreaterThanOrEqual(28);
  expect(Math.max(...counts)).toBeLessThanOrEqual(32);
});

test.for([
  ['one role', ['a', 'a', 'a']],
  ['three roles', ['a', 'b', 'c']],
])('short work goes early, in %s', async ([, [a, b, c]]) => {
  const cluster = await simulate();
  const job = (name, role, timeLimit) => sleeps(name, role, 5, { timeLimit });
  expect(
    orderOf(cluster, job('day', a, '1d'), job('hour', b, '1h'), job('minute', c, '1m')),
  ).toEqual(['minute', 'hour', 'day']);
});

test('priority comes before length', async () => {
  const cluster = await simulate();
  const jobs = [
    sleeps('short', 'a', 5, { timeLimit: '1m' }),
    sleeps('long', 'a', 5, { timeLimit: '1d', priority: 1 }),
  ];
  expect(orderOf(cluster, ...jobs)).toEqual(['long', 'short']);
});

test('a long job is not passed for ever by the short ones of other roles', async () => {
  const cluster = await simulate();
  const short = (i) => sleeps(`short${i}`, `role${i}`, 7200, { timeLimit: '3h' });
  run(cluster, short(0), short(1), sleeps('long', 'ml', 5, { timeLimit: '30d' }));
  for (let i = 2; i < 23; i++) {
    run(cluster, short(i));
    cluster.advance(2 * HOUR);
    if (i === 12) expect(cluster.launchCount('long')).toBe(0);
  }
  expect(cluster.launchCount('long')).toBe(1);
});

test('the age of a deep queue does not put it before a role that has had nothing', async () => {
  const cluster = await simulate();
  for (let i = 0; i < 60; i++) cluster.deploy(sleeps(`job${i}`, 'a', 3600));
  cluster.advance(40 * HOUR + 30 * MINUTE);
  run(cluster, sleeps('newcomer', 'b', 60));
  cluster.until(() => hostsOf(cluster, 'newcomer').length > 0, 2 * HOUR);
});

test('when one task ends, a long queue costs a few turns, and when many do, all that fit start in order', async () => {
  const cluster = await simulate({ hosts: 10 });
  run(cluster, service('one', cores(1)), service('rest', cores(1, { instances: 39 })));
  const jobs = Array.from({ length: 200 }, (_, i) =>
    sleeps(`job${i}`, 'a', 50, { ...cores(1), timeLimit: i % 5 === 4 ? '1m' : '1d' }),
  );
  run(cluster, ...jobs);
  const turns = cluster.observed('placement').length;

  cluster.change('one', stopJob);
  cluster.settle();
  expect(cluster.observed('placement').length - turns).toBeLessThan(5);

  cluster.change('rest', stopJob);
  cluster.settle();
  const started = cluster.tasks(undefined, 'RUNNING').map(({ config }) => config.spec.timeLimit);
  expect(started.length).toBe(40);
  // But for the long ones that had been passed over.
  expect(started.filter((limit) => limit === MINUTE).length).toBeGreaterThanOrEqual(35);
});

test.for([
  ['gang', { gang: true, instances: 3 }],
  ['large task', {}],
  ['small task', cores(1)],
])('a long %s does not wait for all of a busier role’s sweep', async ([, fields]) => {
  const cluster = await simulate({ hosts: 4 });
  run(cluster, sleeps('sweep', 'a', 60, { ...cores(1), instances: 2000, timeLimit: '3m' }));
  run(cluster, sleeps('train', 'b', 600, { ...fields, timeLimit: '2d' }));
  expect(cluster.until(() => cluster.launchCount('train') > 0)).toBeLessThan(6 * MINUTE);
});

test('nor for all of its many small jobs', async () => {
  const cluster = await simulate({ hosts: 4 });
  const small = (i) => sleeps(`job${i}`, 'a', 60, { ...cores(1), timeLimit: '3m' });
  run(cluster, ...Array.from({ length: 400 }, (_, i) => small(i)));
  run(cluster, sleeps('train', 'b', 600, { gang: true, instances: 4, timeLimit: '4h' }));
  expect(cluster.until(() => cluster.launchCount('train') > 0)).toBeLessThan(6 * MINUTE);
});
