import { describe, expect, test, vi } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import {
  cores,
  hostsOf,
  inRacks,
  on,
  preferred,
  run,
  stopsIn,
  victimNames,
  victimsIn,
} from '../../../test/simulation/stories.ts';
import { MINUTE, SECOND } from '../../model/clock.ts';
import { stopJob } from '../controllers/changes.ts';
import { newRequest } from '../queue/request.ts';
import { changeStatus } from '../tasks/lifecycle.ts';
import { contenderFor, TurnOrder } from './order.ts';
import { search } from './search.ts';

const DELAY = 10 * SECOND;
const held = (cluster) => cluster.state.tables.holds.all();
const claimants = (cluster) =>
  cluster.observed('preemption-claim').map(({ config }) => config.spec.name);

/** Every host is filled by one task that takes 30 s to stop. */
async function full(hosts = 1, settings = {}, more = {}) {
  const cluster = await simulate({ hosts, settings });
  run(
    cluster,
    service(
      'low',
      cores(4, { role: 'db', instances: cluster.hosts.size, ...stopsIn(30_000), ...more }),
    ),
  );
  return cluster;
}

describe('the search', () => {
  test('X12: a task preempts once it has waited exactly the delay', async () => {
    const cluster = await full(1, { preemptionDelayMs: 30_001 });
    run(cluster, preferred('web', 4));
    const { atMs } = cluster.task('web').event;
    cluster.until(() => victimsIn(cluster).length > 0);
    expect(cluster.task('low').event).toMatchObject({ status: 'PREEMPTING', atMs: atMs + 30_001 });
  });

  test('a younger task of the same group waits out its own delay', async () => {
    const cluster = await full(2);
    run(cluster, preferred('web', 4));
    cluster.advance(DELAY / 2);
    run(cluster, preferred('web', 4, { instances: 2 }));
    cluster.advance(DELAY - 100);
    expect(victimsIn(cluster)).toHaveLength(1);
    cluster.advance(200);
    expect(victimsIn(cluster)).toHaveLength(2);
  });

  test('there is none with preemption off, or with nobody to preempt', async () => {
    for (const cluster of [await full(1, { preemptionEnabled: false }), await simulate()]) {
      run(cluster, preferred('web', 4, { instances: 2 }));
      cluster.advance(5 * MINUTE);
      expect(cluster.observed('preemption-search')).toEqual([]);
    }
  });

  test.for([
    [1, 'ababa'],
    [2, 'aabba'],
    [5, 'aaabb'],
  ])('groups take turns, %i at a time', async ([preemptionBatchSize, order]) => {
    const cluster = await full(5, { preemptionBatchSize });
    cluster.deploy(preferred('a', 4, { instances: 3 }));
    cluster.deploy(preferred('b', 4, { instances: 2 }));
    cluster.advance(DELAY + SECOND);
    expect(claimants(cluster).join('')).toBe(order);
    expect(cluster.observed('preemption-search')).toHaveLength(1);
  });

  test('the role that is owed room goes first, whatever its size, priority or age', async () => {
    const cluster = await full(8);
    cluster.deploy(preferred('small', 1, { role: 'ads', instances: 100, priority: 9 }));
    cluster.deploy(preferred('large', 4, { instances: 8 }));
    cluster.advance(2 * MINUTE);
    expect([hostsOf(cluster, 'small').length, hostsOf(cluster, 'large').length]).toEqual([16, 4]);
  });

  test('a host gives one slot in a search, and the next search follows at once', async () => {
    const cluster = await simulate();
    run(
      cluster,
      service('low', cores(1, { instances: 4, ...stopsIn(30_000) })),
      preferred('web', 1, { instances: 3 }),
    );
    cluster.advance(DELAY + 100);
    expect(cluster.observed('preemption-turns').map(({ successful }) => successful)).toEqual([
      1, 1, 1,
    ]);
    expect(victimsIn(cluster)).toHaveLength(3);
  });

  test('X8: an unmatched group tests each host once, loses its turns, and hinders no other', async () => {
    const cluster = await simulate({ hosts: 3 });
    run(
      cluster,
      preferred('fixed', 1, { instances: 3 }),
      service('low', cores(3, { instances: 3 })),
    );
    cluster.deploy(preferred('large', 4, { instances: 3 }));
    cluster.deploy(preferred('web', 3));
    cluster.advance(DELAY + 100);
    expect(cluster.observed('preemption-turns').slice(0, 2)).toMatchObject([
      { attempts: 1, successful: 0, failed: 3, unmatched: true },
      { attempts: 1, successful: 1, failed: 0, unmatched: false },
    ]);
    cluster.advance(MINUTE);
    const searches = cluster.observed('preemption-search').length;
    cluster.advance(60 * MINUTE);
    expect(cluster.observed('preemption-search')).toHaveLength(searches);
  });

  test('by itself stops nothing and writes nothing', async () => {
    const cluster = await full(2);
    run(cluster, preferred('web', 4, { instances: 2 }));
    const { state } = cluster;
    const before = cluster.tasks();
    const contender = contenderFor(
      state,
      newRequest(state.ledger, cluster.job('web').config),
      state.ledger.hosts(),
      Infinity,
    );

    expect(search(state, new TurnOrder(state, [contender])).next().value.slots).toHaveLength(2);

    expect([cluster.tasks(), held(cluster)]).toEqual([before, []]);
  });

  test('tests a host once for requests of one shape, and gives each its own slot', async () => {
    const cluster = await full(20);
    const names = ['a', 'b', 'c'];
    for (const name of names) run(cluster, preferred(name, 4));
    const { state } = cluster;
    const requests = names.map((name) => newRequest(state.ledger, cluster.job(name).config));
    const contenders = requests.map((each) =>
      contenderFor(state, each, state.ledger.hosts(), Infinity),
    );
    const tests = vi.spyOn(state.ledger, 'tasksOn');

    const { slots } = search(state, new TurnOrder(state, contenders)).next().value;

    expect(slots.map(({ request }) => request)).toEqual(requests);
    expect(tests).toHaveBeenCalledTimes(20 + 3);
  });

  test('a host that another group took and then did not need is searched again', async () => {
    const cluster = await full(2);
    cluster.deploy(preferred('web', 1, { instances: 2 }));
    cluster.deploy(preferred('picky', 1, { priority: -1, ...on('host-1') }));
    cluster.advance(MINUTE);
    expect(hostsOf(cluster, 'web')).toEqual(['host-0', 'host-0']);
    expect(hostsOf(cluster, 'picky')).toEqual(['host-1']);
  });

  test('X9: the more important group gets the only host, though it came later', async () => {
    const cluster = await full();
    cluster.deploy(service('middle', cores(4, { role: 'db', priority: 9 })));
    cluster.deploy(preferred('web', 4));
    cluster.advance(MINUTE);
    expect(claimants(cluster)).toEqual(['web']);
  });

  test('X12: an error is observed, stops nothing and does not spin', async () => {
    const cluster = await full();
    run(cluster, preferred('web', 4));
    const fault = vi.spyOn(cluster.state.ledger, 'tasksOn').mockImplementation(() => {
      throw new Error('planted');
    });
    cluster.advance(DELAY + 4500);
    expect(cluster.observed('error').map(({ during }) => during)).toEqual(
      Array(5).fill('preemption'),
    );
    expect(cluster.failures).toEqual([]);

    fault.mockRestore();
    cluster.until(() => cluster.launchCount('web') === 1, MINUTE);
  });
});

describe('victims', () => {
  test('pitfall 3: one is enough, its history says why, and it comes back with room', async () => {
    const cluster = await simulate();
    run(cluster, batch('low', cores(1, { instances: 4, command: 'serve' })), preferred('web', 1));
    cluster.advance(MINUTE);
    const message = `Preempting in favor of ${cluster.task('web').id}`;
    expect(victimsIn(cluster)).toMatchObject([{ instance: 3, event: { previous: { message } } }]);

    cluster.change('web', stopJob);
    cluster.settle();
    expect(cluster.task('low', 3)).toMatchObject({ status: 'RUNNING', lineage: { failures: 0 } });
  });

  test('pitfall 3: nobody is stopped when all of them would not be enough', async () => {
    const cluster = await simulate();
    run(cluster, preferred('db', 2, { role: 'db' }), service('low', cores(2)), preferred('web', 3));
    cluster.advance(5 * MINUTE);
    expect(victimNames(cluster)).toEqual([]);
  });

  test('what one victim frees beyond need is used before another is stopped', async () => {
    const cluster = await full(2);
    run(cluster, preferred('web', 2, { instances: 2 }));
    cluster.advance(MINUTE);
    expect([victimNames(cluster), cluster.runningInstances('web')]).toEqual([['low'], [0, 1]]);
  });

  test('X1, X2: the host with the least important victims wins, then the least loss', async () => {
    const cluster = await simulate({ hosts: 3 });
    run(
      cluster,
      service('dear', cores(1, { priority: 5, instances: 4, ...on('host-0') })),
      service('large', cores(4, on('host-1'))),
      service('cheap', cores(2, { instances: 2, ...on('host-2') })),
      preferred('web', 1),
    );
    cluster.advance(MINUTE);
    expect(victimNames(cluster)).toEqual(['cheap']);
  });

  test('X2, X6: a task that is stopping anyway is waited for, and nobody else is stopped', async () => {
    const cluster = await full(2);
    run(cluster, preferred('web', 4));
    cluster.change('low', stopJob, [{ first: 1, last: 1 }]);
    cluster.advance(MINUTE);
    expect([victimNames(cluster), hostsOf(cluster, 'web')]).toEqual([[], ['host-1']]);
  });

  test('X5: a victim that ends between search and claim is not preempted', async () => {
    const cluster = await full(1, {}, { kind: 'batch' });
    run(cluster, preferred('web', 4));
    cluster.observe = ({ type }) => {
      const task = cluster.task('low');
      if (type !== 'preemption-search' || task.status !== 'RUNNING') return;
      cluster.write((state) => changeStatus(state, task, 'FINISHED', { reported: true }));
    };
    cluster.advance(MINUTE);
    expect(cluster.observed('preemption-claim')).toMatchObject([{ victims: [] }]);
    expect(hostsOf(cluster, 'web')).toEqual(['host-0']);
  });

  test('X6: nobody is stopped on a host out of reach, until it has answered again', async () => {
    const cluster = await full(1, {}, { partition: { reschedule: false } });
    cluster.cutOff('host-0');
    run(cluster, preferred('web', 4));
    cluster.advance(5 * MINUTE);
    cluster.host('host-0').ignores = ({ type }) => type === 'reconcile';
    cluster.reconnect('host-0');
    cluster.advance(5 * SECOND);
    expect(cluster.task('low').status).toBe('PARTITIONED');

    cluster.host('host-0').ignores = () => false;
    cluster.host('host-0').obey({ type: 'reconcile', taskIds: [] });
    cluster.until(() => cluster.launchCount('web') === 1, MINUTE);
  });

  test('X7: slots count against a limit', async () => {
    const cluster = await full(inRacks('a', 'a', 'a', 'b'));
    run(cluster, preferred('web', 4, { instances: 4, constraints: { rack: 'limit:1' } }));
    cluster.advance(5 * MINUTE);
    expect(victimsIn(cluster)).toHaveLength(2);
    expect(hostsOf(cluster, 'web')).toEqual(['host-0', 'host-3']);
  });

  test('X10: a revocable task stops only those who hold revocable CPU', async () => {
    const cluster = await simulate({ hosts: [{ revocableCpu: 2000 }] });
    const revocable = (name, priority) => service(name, cores(2, { tier: 'revocable', priority }));
    run(
      cluster,
      service('plain', cores(4, { priority: -1 })),
      revocable('spare', 0),
      revocable('keen', 1),
    );
    cluster.advance(MINUTE);
    expect([victimNames(cluster), hostsOf(cluster, 'keen')]).toEqual([['spare'], ['host-0']]);
  });

  test('part of a GPU is freed on one device', async () => {
    const cluster = await simulate({ hosts: [{ resources: { gpu: 2000 } }] });
    run(
      cluster,
      service('low', { resources: { gpu: 0.5 }, instances: 4 }),
      service('web', { tier: 'preferred', resources: { gpu: 1 } }),
    );
    cluster.advance(MINUTE);
    expect(victimsIn(cluster).map((task) => task.gpus)).toEqual([[1], [1]]);
    expect(cluster.task('web').gpus).toEqual([1]);
  });
});

describe('X11: an SLA', () => {
  test('limits what priority alone may take', async () => {
    const cluster = await full(4, {}, { sla: { count: 3 } });
    run(cluster, service('web', cores(4, { role: 'db', priority: 1, instances: 4 })));
    cluster.advance(5 * MINUTE);
    expect(cluster.runningInstances('low')).toHaveLength(3);
  });

  test('turns a higher tier to other victims first, and is broken only with a note', async () => {
    const cluster = await simulate({ hosts: 3 });
    run(
      cluster,
      service('guarded', cores(4, { instances: 2, sla: { percentage: 99 } })),
      service('other', cores(4, { priority: 5 })),
    );
    run(cluster, preferred('web', 4, { instances: 2 }));
    cluster.advance(MINUTE);
    expect(victimNames(cluster)).toEqual(['guarded', 'other']);

    run(cluster, preferred('web', 4, { instances: 3 }));
    cluster.advance(MINUTE);
    const notes = victimsIn(cluster).filter((task) =>
      task.event.previous.message.includes("below the job's SLA"),
    );
    expect(notes).toHaveLength(1);
  });
});

describe('room that is promised to a request of its tier', () => {
  /** `first` is promised the two cores of `timed`, in an hour. `low` has the other two. */
  async function promised() {
    const cluster = await simulate();
    const timed = batch('timed', cores(2, { command: 'sleep 3500', timeLimit: '1h' }));
    run(cluster, timed, service('low', cores(2)), batch('first', cores(2, { role: 'ads' })));
    expect(held(cluster)).toMatchObject([{ kind: 'backfill', byMs: expect.any(Number) }]);
    return cluster;
  }

  test('is left alone, and so is the task that has it now', async () => {
    const cluster = await promised();
    run(cluster, service('urgent', cores(2, { priority: 1 })));
    cluster.advance(MINUTE);
    expect([victimNames(cluster), cluster.launchCount('urgent')]).toEqual([['low'], 1]);
  });

  test.for([
    ['a service', service('urgent', cores(4, { priority: 1 }))],
    ['a short task', batch('urgent', cores(4, { priority: 1, timeLimit: '1m' }))],
  ])('is not taken by %s of a higher priority', async ([, job]) => {
    const cluster = await promised();
    run(cluster, job);
    cluster.advance(30 * MINUTE);
    expect([victimNames(cluster), cluster.launchCount('urgent')]).toEqual([[], 0]);
  });

  test('is taken by a higher tier', async () => {
    const cluster = await promised();
    run(cluster, preferred('urgent', 4));
    cluster.until(() => cluster.launchCount('urgent') === 1, MINUTE);
    expect(victimNames(cluster)).toEqual(['low', 'timed']);
  });
});

describe('held room', () => {
  async function claimed() {
    const cluster = await simulate();
    run(
      cluster,
      service('quick', cores(2, stopsIn(1000))),
      service('slow', cores(2, stopsIn(30_000))),
      preferred('web', 4),
    );
    cluster.advance(DELAY + 2000);
    return cluster;
  }

  test('pitfall 2, X4: is taken by no small task, victim or rival', async () => {
    const cluster = await claimed();
    run(cluster, service('small', cores(1)), preferred('rival', 1, { role: 'db' }));
    cluster.advance(MINUTE);
    expect(cluster.tasks(undefined, 'RUNNING').map((task) => task.config.spec.name)).toEqual([
      'web',
    ]);
    expect(['small', 'rival', 'quick'].map((job) => cluster.launchCount(job))).toEqual([0, 0, 1]);
  });

  test('outlasts a restart of the server', async () => {
    const cluster = await claimed();
    await cluster.crash({ downMs: 1000 });
    run(cluster, preferred('rival', 1, { role: 'db' }));
    cluster.advance(MINUTE);
    expect(['web', 'rival', 'quick'].map((job) => cluster.launchCount(job))).toEqual([1, 0, 1]);
    expect(held(cluster)).toEqual([]);
  });

  test('X3: is let go at once when its task lands elsewhere', async () => {
    const cluster = await claimed();
    cluster.addHost();
    cluster.settle();
    expect([hostsOf(cluster, 'web'), hostsOf(cluster, 'quick')]).toEqual([['host-1'], ['host-0']]);
  });

  test('X3: is found for every task of a large job at once', async () => {
    const cluster = await full(20);
    run(cluster, preferred('web', 4, { instances: 20 }));
    cluster.advance(DELAY + 100);
    expect(held(cluster)).toHaveLength(20);
  });

  test('is given up when a victim will not stop, and the task looks elsewhere', async () => {
    const cluster = await simulate({ hosts: 2, settings: { reservationMs: 30 * SECOND } });
    run(
      cluster,
      service('stuck', cores(4, stopsIn(1e9))),
      service('other', cores(4, { priority: 1 })),
      preferred('web', 4),
    );
    cluster.advance(DELAY + MINUTE);
    expect(cluster.observed('reservation-expired')).toHaveLength(1);
    expect(hostsOf(cluster, 'web')).toEqual(['host-1']);
  });

  test('is held for longer each time, so victims that are always slow are not evicted for ever', async () => {
    const cluster = await simulate({ settings: { reservationMs: 5 * SECOND } });
    run(
      cluster,
      service('quick', cores(2)),
      service('slow', cores(2, stopsIn(50 * SECOND))),
      preferred('web', 4),
    );
    cluster.until(() => cluster.task('web').status === 'RUNNING', 30 * MINUTE);
    expect(cluster.observed('reservation-expired')).toHaveLength(2);
  });
});

test('a new leader preempts nobody while a host that may have room has yet to report', async () => {
  const cluster = await simulate({ hosts: 2, settings: { preemptionDelayMs: 0 } });
  run(cluster, service('filler', { resources: { cpu: 4 }, constraints: { host: 'host-0' } }));
  cluster.cutOff('host-1');
  await cluster.crash();
  run(cluster, preferred('urgent', 4));
  cluster.advance(15_000);
  cluster.reconnect('host-1');
  cluster.advance(60_000);

  expect(cluster.task('urgent')).toMatchObject({ status: 'RUNNING', host: 'host-1' });
  expect(cluster.tasks('filler')).toHaveLength(1);
});

test.for([
  ['on one host', [{}]],
  ['on two hosts', [{ resources: { cpu: 2000 } }, { resources: { cpu: 2000 } }]],
])('among equal victims %s, it takes the one that can run elsewhere', async ([, hosts]) => {
  for (const pinnedFirst of [true, false]) {
    const zoned = hosts.map((host) => ({ ...host, attributes: { zone: ['east'] } }));
    const cluster = await simulate({ hosts: zoned });
    const jobs = [
      service('pinned', cores(2, { constraints: { zone: 'east' } })),
      service('free', cores(2)),
    ];
    run(cluster, ...(pinnedFirst ? jobs : jobs.reverse()));
    cluster.addHost();
    run(cluster, preferred('web', 2, { constraints: { zone: 'east' } }));
    cluster.advance(MINUTE);

    expect([victimNames(cluster), cluster.tasks(undefined, 'PENDING')]).toEqual([['free'], []]);
  }
});
