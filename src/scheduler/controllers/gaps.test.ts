/** Services move so that a large task fits. */
import { expect, test } from 'vitest';
import { watchServing, web } from '../../../test/simulation/changing.ts';
import { batch, service, simulate, specOf } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, on, preferred, run } from '../../../test/simulation/stories.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { eventsOf } from '../../model/task.ts';
import { planJobs } from '../explain/plan.ts';
import { explainJob } from '../explain/why.ts';
import { stopJob } from './changes.ts';

const big = (more = {}, name = 'big') =>
  batch(name, cores(8, { role: 'ml', command: 'serve', ...more }));
const moved = (cluster) => cluster.tasks().filter(({ eviction }) => eviction);
const held = (cluster) => cluster.state.tables.holds.all();
const eightCores = (length) => Array.from({ length }, () => ({ resources: { cpu: 8000 } }));
const SLOW = { env: { START_MS: '20000' } };

/** One 0.1-core task of `web` on each 8-core host. */
async function scattered(hosts = 10, more = {}) {
  const cluster = await simulate({ hosts: eightCores(hosts) });
  run(cluster, web(1, cores(0.1, { instances: hosts, ...SLOW, ...more })));
  cluster.advance(30 * SECOND);
  expect(new Set(hostsOf(cluster, 'web')).size).toBe(hosts);
  return cluster;
}

async function moving(more = {}) {
  const cluster = await scattered(2, more);
  run(cluster, big());
  cluster.until(() => moved(cluster).length === 1);
  cluster.settle();
  return cluster;
}

test('after a minute one task moves, the large one starts, and the service never dips', async () => {
  const cluster = await scattered();
  const fewest = watchServing(cluster);
  run(cluster, big());
  cluster.advance(59 * SECOND);
  expect(moved(cluster)).toEqual([]);
  cluster.until(() => cluster.launchCount('big') === 1, MINUTE);
  cluster.advance(HOUR);

  expect([fewest(), moved(cluster).length, held(cluster)]).toEqual([10, 1, []]);
  const { name } = cluster.job('big');
  expect(eventsOf(moved(cluster)[0]).at(-2).message).toBe(`Moved to make room for ${name}.`);
  expect(eventsOf(cluster.tasks('web').at(-1))[0].message).toContain(`${name} needs room`);
});

test('the host with the fewest tasks in the way is chosen, and no more of them move than must', async () => {
  const cluster = await simulate({ hosts: eightCores(3) });
  run(
    cluster,
    service('crumbs', cores(0.5, { instances: 6 })),
    preferred('fixed', 3, on('host-2')),
    service('chunk', cores(2, { constraints: { host: '!host-0' } })),
  );
  expect(hostsOf(cluster, 'chunk')).toHaveLength(1);
  run(cluster, batch('wide', cores(7.5, { command: 'serve' })));
  cluster.until(() => cluster.launchCount('wide') === 1, 2 * MINUTE);

  expect(moved(cluster).map(({ host }) => host)).toEqual(['host-0']);
});

test.for([
  ['one job', [big({ instances: 10 })]],
  ['ten jobs', Array.from({ length: 10 }, (_, i) => big({}, `big${i}`))],
])('ten large tasks of %s get nine hosts, and no instance moves twice', async ([, jobs]) => {
  const cluster = await scattered();
  const fewest = watchServing(cluster);
  for (const job of jobs) run(cluster, job);
  cluster.advance(2 * MINUTE);
  expect(cluster.tasks(undefined, 'PENDING')).toHaveLength(1);

  cluster.advance(3 * HOUR);
  const instances = moved(cluster).map(({ instance }) => instance);
  expect([fewest(), instances.length, new Set(instances).size]).toEqual([10, 9, 9]);
});

test('a task that has moved is not moved back at once', async () => {
  const cluster = await moving();
  cluster.until(() => cluster.launchCount('big') === 1);
  const [other] = hostsOf(cluster, 'web');
  cluster.change('big', stopJob);
  run(cluster, big(on(other), 'next'));
  cluster.advance(25 * MINUTE);
  expect(moved(cluster)).toHaveLength(1);

  cluster.until(() => cluster.launchCount('next') === 1, 10 * MINUTE);
});

test('moves are paced', async () => {
  const cluster = await scattered(100);
  run(cluster, big({ instances: 90 }));
  cluster.advance(65 * SECOND);
  expect(moved(cluster)).toHaveLength(20);
  cluster.advance(MINUTE);
  expect(moved(cluster).length).toBeLessThanOrEqual(42);

  cluster.until(() => cluster.launchCount('big') === 90, 5 * MINUTE);
  expect(moved(cluster)).toHaveLength(90);
});

test.for([
  ['preferred', { tier: 'preferred' }],
  ['sticky', { sticky: true }],
  ['never to run twice', { atMostOne: true }],
  ['limited to one on each host', { constraints: { host: 'limit:1' } }],
])('a service that is %s stays', async ([, more]) => {
  const cluster = await scattered(3, more);
  run(cluster, big());
  cluster.advance(HOUR);

  expect([moved(cluster), held(cluster), cluster.launchCount('big')]).toEqual([[], [], 0]);
});

test('an old task stays for as long as the SLA needs it', async () => {
  const cluster = await scattered(3, { sla: { count: 2, for: '30m' } });
  cluster.advance(30 * MINUTE);
  run(cluster, big({ instances: 2 }));
  cluster.advance(30 * MINUTE);
  expect(cluster.launchCount('big')).toBe(1);

  cluster.until(() => cluster.launchCount('big') === 2, 2 * MINUTE);
  expect(moved(cluster)).toHaveLength(2);
});

test('the gap is kept from small tasks, across a restart too', async () => {
  const cluster = await moving();
  await cluster.crash();
  run(cluster, batch('small', cores(1, { instances: 50, command: 'serve' })));
  cluster.until(() => cluster.launchCount('big') === 1, MINUTE);

  expect([hostsOf(cluster, 'small').length, moved(cluster).length]).toEqual([7, 1]);
});

test('it is no obstacle to a task that could preempt its owner', async () => {
  const cluster = await moving({ env: { START_MS: '25000' } });
  const [{ key, host }] = moved(cluster);
  run(cluster, preferred('urgent', 4, on(host)));
  cluster.until(() => cluster.launchCount('urgent') === 1, 11 * SECOND);
  cluster.advance(MINUTE);

  expect(cluster.state.tables.tasks.get(key)).toMatchObject({ status: 'RUNNING', outgoing: false });
});

test.for([
  ['the request goes away', (cluster) => cluster.change('big', stopJob)],
  ['it finds room elsewhere', (cluster) => cluster.addHost(eightCores(1)[0])],
  [
    'the successor fails',
    (cluster) => {
      const [{ id, host }] = cluster.tasks('web', 'STARTING');
      cluster.host(host).end(id, { state: 'TASK_FAILED' });
    },
  ],
])('the move is called off when %s', async ([, happen]) => {
  const cluster = await moving();
  happen(cluster);
  cluster.advance(5 * SECOND);

  expect([moved(cluster), held(cluster)]).toEqual([[], []]);
  expect(hostsOf(cluster, 'web')).toEqual(['host-0', 'host-1']);
});

test('a successor that never starts is given up, and another host is tried', async () => {
  const cluster = await scattered(2);
  const fewest = watchServing(cluster);
  cluster.host('host-1').ignores = ({ task }) => task?.config.spec.name === 'web';
  run(cluster, big());
  cluster.until(() => cluster.launchCount('big') === 1, 10 * MINUTE);

  expect([cluster.task('big').host, fewest()]).toEqual(['host-1', 2]);
  expect(hostsOf(cluster, 'web')).toEqual(['host-0', 'host-0']);
});

test('a gap that is not made in time is given up, and its successor stopped', async () => {
  const coordinator = 'http://coordinator.test/';
  const cluster = await simulate({
    hosts: eightCores(2),
    settings: { coordinatorUrls: [coordinator] },
  });
  cluster.coordinator = () => 'no';
  run(cluster, web(1, cores(0.1, { instances: 2, sla: { coordinator } })), big(on('host-0')));
  cluster.advance(2 * MINUTE);
  expect([held(cluster).length, hostsOf(cluster, 'web').length]).toEqual([1, 3]);

  cluster.advance(20 * MINUTE);
  expect([held(cluster), hostsOf(cluster, 'web')]).toEqual([[], ['host-0', 'host-1']]);
});

test('room that an instance holds is not taken', async () => {
  const cluster = await scattered(2);
  run(cluster, service('flaky', cores(1, { command: 'sleep 1; exit 1', ...on('host-0') })));
  run(cluster, big());
  cluster.until(() => cluster.launchCount('big') === 1, 2 * MINUTE);

  expect(cluster.task('big').host).toBe('host-1');
});

test('beside batch tasks that will end, the service moves and the rest is waited for', async () => {
  const cluster = await scattered(3);
  for (let i = 1; i < 8; i++)
    run(cluster, batch(`offset${i}`, cores(1, { instances: 3, command: `sleep ${5 * i}` })));
  run(cluster, batch('small', cores(1, { instances: 5000, command: 'sleep 40' })), big());
  cluster.until(() => cluster.launchCount('big') === 1, 3 * MINUTE);

  expect(moved(cluster)).toHaveLength(1);
});

test('nothing moves where the end of a batch task is enough', async () => {
  const cluster = await scattered(2);
  cluster.addHost(eightCores(1)[0]);
  const timed = { command: 'sleep 300', timeLimit: '6m', instances: 3 };
  run(cluster, batch('short', cores(7, timed)), big());
  cluster.until(() => cluster.launchCount('big') === 1, 6 * MINUTE);

  expect(moved(cluster)).toEqual([]);
});

test('the host whose batch task ends soon is chosen, though another needs no move', async () => {
  const cluster = await scattered(2);
  cluster.addHost(eightCores(1)[0]);
  const lasting = (host, minutes) =>
    batch(
      host,
      cores(7, { command: `sleep ${60 * minutes}`, timeLimit: `${minutes + 1}m`, ...on(host) }),
    );
  run(cluster, lasting('host-0', 600), lasting('host-1', 5), lasting('host-2', 600), big());
  cluster.until(() => cluster.launchCount('big') === 1, 6 * MINUTE);

  expect([cluster.task('big').host, moved(cluster).length]).toEqual(['host-1', 1]);
});

test('neither a gap nor a successor takes room that is promised to another', async () => {
  const cluster = await simulate({ hosts: eightCores(3) });
  const timed = { command: 'sleep 3000', timeLimit: '1h', ...on('host-0') };
  run(cluster, batch('short', cores(1, timed)), big(on('host-0'), 'first'));
  run(cluster, web(1, cores(0.1, { instances: 2 })), big({ instances: 2 }));
  cluster.advance(10 * MINUTE);

  expect([hostsOf(cluster, 'big').length, new Set(hostsOf(cluster, 'web')).size]).toEqual([1, 1]);
  cluster.until(() => cluster.launchCount('first') === 1, 41 * MINUTE);
});

test('plan and why say which service moves, before and while it does', async () => {
  const cluster = await scattered();
  const [plan] = planJobs(cluster.state, [specOf(big({ instances: 2 }))], () => {}).jobs;
  const planned = plan.placements.flatMap(({ moves }) => moves.map(({ id }) => id));
  expect([plan.unplaced, planned.length]).toEqual(['', 2]);

  run(cluster, big({ instances: 2 }));
  const why = () => explainJob(cluster.state, cluster.job('big')).groups[0];
  const foreseen = why();
  expect(moved(cluster)).toEqual([]);
  cluster.until(() => moved(cluster).length > 0);

  expect(moved(cluster).map(({ id }) => id)).toEqual(planned);
  for (const { summary, waitingOn } of [foreseen, why()]) {
    expect(summary).toBe('Services will move aside to make room.');
    expect(waitingOn.flatMap(({ tasks }) => tasks)).toEqual(planned);
  }
});
