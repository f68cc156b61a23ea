import { describe, expect, test } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { exitWith } from '../../../test/simulation/host.ts';
import { cores, hostsOf, preferred, run } from '../../../test/simulation/stories.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { scaleJob, stopJob } from '../controllers/changes.ts';
import { drainHost } from '../hosts/modes.ts';

const held = (cluster) => cluster.state.tables.holds.all();

/** Two hosts full of small tasks that end at different times, with hours more of them queued. */
async function churning(seconds = 40) {
  const cluster = await simulate({ hosts: 2 });
  for (let i = 1; i < 8; i++)
    run(cluster, batch(`offset${i}`, cores(1, { command: `sleep ${(i * seconds) / 8}` })));
  run(cluster, batch('small', cores(1, { instances: 2000, command: `sleep ${seconds}` })));
  cluster.advance(seconds * 1000);
  return cluster;
}

test.for([40, 600])(
  'pitfall 5: a whole-host task gets in among tasks of %i s, and other hosts stay in use',
  async (seconds) => {
    const cluster = await churning(seconds);
    run(cluster, service('big', cores(4)));

    cluster.until(() => cluster.launchCount('big') === 1, 3 * MINUTE + 1250 * seconds);

    expect(cluster.tasks('small', 'RUNNING')).toHaveLength(4);
    expect(held(cluster).filter(({ config }) => config.spec.name === 'big')).toEqual([]);
  },
);

test('nothing is held behind services, which never end', async () => {
  const cluster = await simulate();
  run(cluster, service('web', cores(1)), service('big', cores(4)));
  cluster.advance(5 * MINUTE);
  run(cluster, service('small', cores(1)));
  expect(held(cluster)).toEqual([]);
  expect(hostsOf(cluster, 'small')).toEqual(['host-0']);
});

async function heldOnOneHost() {
  const cluster = await simulate();
  run(cluster, batch('long', cores(1, { command: 'sleep 3600' })), service('big', cores(4)));
  cluster.until(() => held(cluster).length === 1);
  run(cluster, service('small', cores(1)));
  expect(hostsOf(cluster, 'small')).toEqual([]);
  return cluster;
}

test('held room yields to a higher tier, and is let go once it cannot be enough', async () => {
  const cluster = await heldOnOneHost();
  run(cluster, preferred('urgent', 1));
  expect(hostsOf(cluster, 'urgent')).toEqual(['host-0']);
  cluster.until(() => cluster.launchCount('small') === 1, MINUTE);
});

test('held room outlasts a restart, and is let go when its task is stopped', async () => {
  const cluster = await heldOnOneHost();
  await cluster.crash();
  cluster.advance(1000);
  expect(hostsOf(cluster, 'small')).toEqual([]);

  cluster.change('big', stopJob);
  cluster.settle();
  expect(hostsOf(cluster, 'small')).toEqual(['host-0']);
});

const sleeps = (name, cpu, seconds, more = {}) =>
  batch(name, cores(cpu, { command: `sleep ${seconds}`, ...more }));
const EIGHT = { resources: { cpu: 8000, ram: 32_768 } };
const eights = (count) => simulate({ hosts: Array.from({ length: count }, () => EIGHT) });
const coresOf = (cluster, job?) =>
  cluster
    .tasks(job)
    .filter(({ status }) => status === 'RUNNING' || status === 'ASSIGNED' || status === 'STARTING')
    .reduce((sum, { config }) => sum + config.spec.resources.cpu / 1000, 0);

/** Each task of the job runs for a time of its own. */
function vary(cluster, job, seconds: () => number) {
  cluster.onCommand = (host, command) => {
    if (command.type !== 'launch' || command.task.config.spec.name !== job) return;
    cluster.time.timer(seconds() * SECOND, () => {
      if (cluster.host(host).processes.has(command.task.id))
        cluster.host(host).end(command.task.id, exitWith(0));
    });
  };
}

describe('with time limits', () => {
  /** Half of the one host is free, and all of it is promised to `big` within half an hour. */
  async function promised(settings = {}) {
    const cluster = await simulate({ settings });
    run(cluster, sleeps('first', 2, 1790, { timeLimit: '30m' }));
    run(cluster, sleeps('big', 4, 60, { role: 'ml' }));
    const [{ byMs }] = held(cluster);
    expect(byMs - cluster.nowMs).toBeGreaterThan(30 * MINUTE);
    expect(byMs - cluster.nowMs).toBeLessThan(31 * MINUTE);
    const keepsPromise = () => {
      cluster.until(() => cluster.launchCount('big') === 1);
      expect(cluster.nowMs).toBeLessThanOrEqual(byMs);
    };
    return { cluster, keepsPromise };
  }

  test('only what will be done in time uses held room', async () => {
    const { cluster, keepsPromise } = await promised();
    run(cluster, sleeps('long', 1, 5, { timeLimit: '40m' }), sleeps('unknown', 1, 5));
    run(cluster, service('web', cores(1)), sleeps('urgent', 1, 5, { role: 'ml', priority: 9 }));
    run(cluster, sleeps('short', 1, 1190, { timeLimit: '20m' }));

    expect(cluster.tasks(undefined, 'RUNNING').map(({ config }) => config.spec.name)).toEqual([
      'first',
      'short',
    ]);
    await cluster.crash();
    keepsPromise();
  });

  test('room that the head will not need is anybody’s', async () => {
    const cluster = await simulate();
    run(cluster, sleeps('first', 3, 600, { timeLimit: '30m' }), sleeps('big', 3, 60));
    run(cluster, service('web', cores(1)));
    expect([held(cluster).length, hostsOf(cluster, 'web')]).toEqual([1, ['host-0']]);
  });

  test('a task whose limit is raised runs until the promise is due, and loses no attempt', async () => {
    const { cluster, keepsPromise } = await promised();
    run(cluster, sleeps('sly', 1, 5000, { timeLimit: '10m' }));
    run(cluster, sleeps('sly', 1, 5000, { timeLimit: '2h' }));
    cluster.advance(29 * MINUTE);
    expect(cluster.task('sly').status).toBe('RUNNING');

    keepsPromise();
    expect(cluster.task('sly')).toMatchObject({ status: 'PENDING', lineage: { failures: 0 } });
  });

  test('with preemption off, a raised limit moves the promise', async () => {
    const { cluster } = await promised({ preemptionEnabled: false });
    run(cluster, sleeps('first', 2, 1790, { timeLimit: '2h' }));
    expect(held(cluster)[0].byMs - cluster.nowMs).toBeGreaterThan(119 * MINUTE);
  });

  test('a retry of an awaited task does not take the room back', async () => {
    const cluster = await simulate();
    const retried = { command: 'sleep 500; exit 1', timeLimit: '10m', maxFailures: 9 };
    run(cluster, batch('first', cores(2, retried)), sleeps('big', 4, 60, { role: 'ml' }));
    expect(cluster.until(() => cluster.launchCount('big') === 1)).toBeLessThan(10 * MINUTE);
  });

  test('a drained host takes its promise with it', async () => {
    const cluster = await simulate({ hosts: 2 });
    run(
      cluster,
      sleeps('a', 4, 590, { timeLimit: '10m' }),
      sleeps('b', 4, 3500, { timeLimit: '1h' }),
    );
    run(cluster, sleeps('big', 4, 60, { role: 'ml' }));
    cluster.write((c) => drainHost(c, c.ledger.host(cluster.task('a').host), undefined));
    cluster.settle();
    const hold = held(cluster).find(({ config }) => config.spec.name === 'big');
    expect(hold.host).toBe(cluster.task('b').host);
    expect(hold.byMs - cluster.nowMs).toBeGreaterThan(59 * MINUTE);
  });
});

describe('with no limits', () => {
  test('what a job’s tasks took lets its next ones in, and a wrong estimate stops nothing', async () => {
    const cluster = await simulate();
    run(cluster, sleeps('slow', 2, 3000, { role: 'a' }), sleeps('quick', 1, 10, { role: 'b' }));
    cluster.advance(HOUR);
    run(cluster, sleeps('slow2', 2, 3000, { role: 'a' }), sleeps('big', 4, 60, { role: 'c' }));
    run(cluster, sleeps('liar', 1, 9000, { role: 'b' }), sleeps('slow3', 1, 1, { role: 'd' }));
    expect([hostsOf(cluster, 'liar'), hostsOf(cluster, 'slow3')]).toEqual([['host-0'], []]);

    cluster.until(() => cluster.launchCount('big') === 1);
    expect(cluster.tasks('liar').map(({ status }) => status)).toEqual(['FINISHED']);
  });

  test.for([
    ['steady', 'www', () => 8],
    ['steady, of another role', 'ops', () => 8],
    ['erratic', 'www', (dice) => -5 * Math.log(1 - dice.random())],
  ])(
    'large tasks start within two minutes among %s small ones and a day-long one',
    async ([, role, seconds]) => {
      const cluster = await eights(4);
      vary(cluster, 'small', () => seconds(cluster.dice));
      run(cluster, sleeps('day', 1, 86_400));
      run(cluster, batch('small', cores(1, { role, instances: 5000, command: 'serve' })));
      cluster.advance(10 * SECOND);
      run(cluster, sleeps('eight', 8, 600), sleeps('six', 6, 600));

      cluster.until(
        () => cluster.launchCount('eight') + cluster.launchCount('six') === 2,
        2 * MINUTE,
      );
      expect(cluster.task('day').status).toBe('RUNNING');
    },
  );

  test('a gang starts among its own role’s endless small jobs', async () => {
    const cluster = await eights(4);
    vary(cluster, 'small', () => 2 + 10 * cluster.dice.random());
    run(cluster, batch('small', cores(1, { instances: 5000, command: 'serve' })));
    run(cluster, sleeps('train', 8, 600, { gang: true, instances: 3, timeLimit: '1d' }));
    cluster.until(() => cluster.launchCount('train') === 3, 2 * MINUTE);
  });
});

test.for([5, 30, 60])(
  'a role that is owed room gets it for larger tasks, among tasks of %i s, and the cores stay busy',
  async (seconds) => {
    const cluster = await eights(10);
    vary(cluster, 'flood', () => seconds * (0.5 + cluster.dice.random()));
    run(cluster, batch('flood', cores(1, { role: 'a', instances: 10_000, command: 'serve' })));
    cluster.advance(2 * seconds * SECOND);
    run(cluster, sleeps('wide', 4, 3600, { role: 'b', instances: 20 }));

    let busy = 0;
    for (let i = 0; i < 120; i++) {
      cluster.advance(SECOND);
      busy += coresOf(cluster) / 80 / 120;
    }
    expect(coresOf(cluster, 'wide')).toBeGreaterThanOrEqual(32);
    expect(coresOf(cluster, 'wide')).toBeLessThanOrEqual(44);
    expect(busy).toBeGreaterThan(0.9);
  },
);

test('a GPU job holds room although CPU work is ahead of it', async () => {
  const cluster = await simulate({ hosts: [{}, { resources: { gpu: 2000 } }] });
  const gpus = (name, gpu, seconds, more) =>
    batch(name, { role: 'ml', resources: { gpu }, command: `sleep ${seconds}`, ...more });
  run(cluster, gpus('offset', 1, 15), gpus('small', 1, 30, { instances: 500, role: 'lab' }));
  run(
    cluster,
    sleeps('cpu', 3.9, 20, { role: 'idle', instances: 500, constraints: { host: 'host-0' } }),
  );
  run(cluster, gpus('both', 2, 60));
  cluster.until(() => cluster.launchCount('both') === 1, 2 * MINUTE);
});

test.for([
  [3, 3],
  [4, 0],
])('a waiting gang that grows to %i on three hosts holds room on %i', async ([size, holds]) => {
  const cluster = await simulate({ hosts: 3 });
  run(cluster, batch('long', cores(3, { instances: 2, command: 'sleep 9999' })));
  run(cluster, batch('gang', cores(4, { role: 'ml', instances: 2, gang: true })));
  expect(held(cluster)).toHaveLength(2);
  cluster.change('gang', scaleJob, size);
  cluster.settle();
  expect(held(cluster)).toHaveLength(holds);
});
