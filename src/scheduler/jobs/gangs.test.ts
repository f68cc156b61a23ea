import { describe, expect, test } from 'vitest';
import {
  batch,
  type Simulation,
  service,
  simulate,
  specOf,
} from '../../../test/simulation/cluster.ts';
import { exitWith } from '../../../test/simulation/host.ts';
import { cores, hostsOf, inRacks, run, stopsIn } from '../../../test/simulation/stories.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import type { JobInput } from '../../model/job.ts';
import { eventsOf, type Task } from '../../model/task.ts';
import { deleteJob, restartJob, scaleJob, stopJob } from '../controllers/changes.ts';
import { startRun } from '../controllers/cron-runs.ts';
import { statusOf } from '../controllers/status.ts';
import { planJobs } from '../explain/plan.ts';
import { drainHost } from '../hosts/modes.ts';
import { apply } from '../planning/apply.ts';
import { prune } from '../tasks/pruning.ts';

/** Three members, each on a host of its own. They run until a test ends them. */
const train = (more: Partial<JobInput> = {}): JobInput =>
  batch('train', {
    gang: true,
    instances: 3,
    command: 'serve',
    ...cores(3),
    ...stopsIn(SECOND),
    ...more,
  });

async function running(more: Partial<JobInput> = {}, hosts = 4): Promise<Simulation> {
  const cluster = await simulate({ hosts });
  run(cluster, train(more));
  return cluster;
}

function status(cluster: Simulation) {
  const job = cluster.job('train');
  return statusOf(job, cluster.state.indexes.entryOf(job.config));
}

const members = (cluster: Simulation, size = 3): Task[] =>
  Array.from({ length: size }, (_, instance) => cluster.task('train', instance));
const statuses = (cluster: Simulation) => members(cluster).map((task) => task.status);
const failuresOf = (cluster: Simulation) => members(cluster).map((task) => task.lineage.failures);
const peersSent = (cluster: Simulation) => cluster.commanded('launch').map(({ peers }) => peers);

/** Waits for an attempt after the present one to be running. */
function untilRunsAgain(cluster: Simulation, size = 3): void {
  const lastKey = cluster.tasks('train').at(-1)!.key;
  const fresh = () => cluster.tasks('train', 'RUNNING').filter(({ key }) => key > lastKey);
  cluster.until(() => fresh().length === size, HOUR);
  expect(cluster.runningInstances('train')).toHaveLength(size);
}

describe('a launch', () => {
  test('tells each member where all are, and a port on the first one’s host', async () => {
    const cluster = await running({ ports: ['http'] });
    const all = members(cluster);
    const [first] = all;
    expect(first!.ports).toHaveLength(2);
    const addresses = all.map(({ host }) => host).join();
    const peers = { attempt: first!.key, addresses, port: first!.ports[1] };
    expect(peersSent(cluster)).toEqual([peers, peers, peers]);
  });

  test('that a later server repeats says the same, though a member has finished and been pruned', async () => {
    const cluster = await simulate({ hosts: 3 });
    cluster.host('host-2').ignores = ({ type }) => type === 'launch';
    run(cluster, train());
    const [sent] = peersSent(cluster);
    const done = members(cluster).find(({ status }) => status === 'RUNNING')!;
    cluster.crashInstance('train', done.instance, 0);
    cluster.settle();
    prune(cluster.state, cluster.tasks('train', 'FINISHED'), () => true);
    cluster.settle();

    cluster.host('host-2').ignores = () => false;
    await cluster.crash();
    cluster.settle();
    expect(peersSent(cluster)).toEqual([sent, sent, sent, sent]);
  });

  test('goes to no host whose agent knows nothing of gangs', async () => {
    const cluster = await simulate({ hosts: [{ features: [] }] });
    run(cluster, train({ instances: 1 }));
    expect(cluster.task('train').status).toBe('PENDING');
  });
});

describe('a member that fails', () => {
  test('stops the others, and all start again, finished ones too', async () => {
    const cluster = await running({ maxFailures: 2 }, 3);
    cluster.crashInstance('train', 0, 0);
    cluster.settle();
    cluster.crashInstance('train', 1);
    cluster.settle();

    expect(statuses(cluster)).toEqual(['FINISHED', 'FAILED', 'RESTARTING']);
    expect(cluster.task('train', 2).event.message).toBe(
      'Stopped with its gang. Instance 1 failed: Exited with code 1.',
    );
    cluster.until(() => cluster.task('train', 2).status === 'THROTTLED');
    expect(new Set(members(cluster).map(({ dueAtMs }) => dueAtMs)).size).toBe(1);
    cluster.until(() => cluster.runningInstances('train').length === 3);
    expect(failuresOf(cluster)).toEqual([1, 1, 1]);
  });

  test('leaves its gang’s room to nobody else', async () => {
    const cluster = await running({ maxFailures: 2 }, 3);
    run(cluster, batch('next', cores(3)));
    cluster.crashInstance('train', 1);
    untilRunsAgain(cluster);
    expect(cluster.task('next').status).toBe('PENDING');
  });

  test('costs one attempt however many follow it, and is named when attempts run out', async () => {
    const cluster = await running({ maxFailures: 2 });
    const failAll = (): void => {
      cluster.crashInstance('train', 2, 7);
      cluster.settle();
      cluster.crashInstance('train', 0);
    };
    failAll();
    untilRunsAgain(cluster);
    failAll();
    cluster.advance(MINUTE);

    expect(cluster.launchCount('train')).toBe(6);
    expect(cluster.runningInstances('train')).toEqual([]);
    expect(cluster.state.tables.holds.size).toBe(0);
    prune(cluster.state, cluster.tasks('train'), () => true);
    expect(status(cluster)).toMatchObject({ state: 'failed', counts: { failed: 3 } });
    expect(status(cluster).gang!.message).toBe('Instance 2 failed: Exited with code 7.');
  });

  test.each([false, true])(
    'costs nothing if a peer turns out to have been lost (atMostOne: %s)',
    async (atMostOne) => {
      const cluster = await running({ atMostOne });
      const { host } = cluster.task('train', 2);
      cluster.cutOff(host!, 5 * SECOND);
      cluster.crashInstance('train', 0);
      cluster.advance(10 * MINUTE);
      expect(cluster.launchCount('train')).toBe(atMostOne ? 3 : 6);
      cluster.reconnect(host!);
      cluster.advance(MINUTE);

      expect(statuses(cluster)).toEqual(['RUNNING', 'RUNNING', 'RUNNING']);
      expect(failuresOf(cluster)).toEqual([0, 0, 0]);
      expect(status(cluster).gang!.message).toBe(`Instance 2 was lost with its host, ${host}.`);
    },
  );

  test('costs nothing if a peer’s host restarted while the server was down', async () => {
    const cluster = await running();
    const [first, , last] = members(cluster);
    cluster.halt();
    cluster.host(last!.host).reboot();
    cluster.host(first!.host).end(first!.id, exitWith(1));
    cluster.cutOff(last!.host!);
    await cluster.start();
    cluster.advance(5 * SECOND);
    cluster.reconnect(last!.host!);
    untilRunsAgain(cluster);
    expect(failuresOf(cluster)).toEqual([0, 0, 0]);
  });

  test('is dealt with by the next server', async () => {
    const cluster = await running({ maxFailures: 3 });
    cluster.crashInstance('train', 1);
    cluster.settle();
    await cluster.crash();
    untilRunsAgain(cluster);
    expect(failuresOf(cluster)).toEqual([1, 1, 1]);
  });

  test('for good gets the attempts that a higher maxFailures leaves', async () => {
    const cluster = await running();
    cluster.crashInstance('train', 1);
    cluster.advance(MINUTE);
    cluster.deploy(train({ maxFailures: 2 }));
    untilRunsAgain(cluster);
    expect(failuresOf(cluster)).toEqual([1, 1, 1]);
  });

  test('ends a cron run, which names it', async () => {
    const cluster = await running({ kind: 'cron', schedule: '@yearly' });
    cluster.change('train', startRun);
    cluster.settle();
    cluster.crashInstance('train', 1);
    cluster.advance(MINUTE);
    expect(cluster.state.tables.runs.all()).toMatchObject([
      { state: 'failed', message: 'Instance 1 failed: Exited with code 1.' },
    ]);
    cluster.change('train', startRun);
    untilRunsAgain(cluster);
    expect(failuresOf(cluster)).toEqual([0, 0, 0]);
  });
});

test('a gang whose members end well one by one finishes', async () => {
  const cluster = await running();
  for (const instance of [2, 0, 1]) {
    cluster.crashInstance('train', instance, 0);
    cluster.advance(MINUTE);
  }
  expect(status(cluster)).toMatchObject({ state: 'finished', counts: { finished: 3 } });
  expect(cluster.launchCount('train')).toBe(3);
});

test('a false start costs no attempt, and the whole gang backs off', async () => {
  const cluster = await simulate({ hosts: 3 });
  cluster.host('host-1').reachesRegistry = false;
  run(cluster, train());
  cluster.until(() => cluster.tasks('train', 'THROTTLED').length === 3);
  cluster.host('host-1').reachesRegistry = true;
  cluster.advance(MINUTE);
  expect(statuses(cluster)).toEqual(['RUNNING', 'RUNNING', 'RUNNING']);
  expect(failuresOf(cluster)).toEqual([0, 0, 0]);
});

test('an eviction of one member takes all, and evicting them again does nothing', async () => {
  const cluster = await running();
  const eviction = { cause: 'preemption', by: 'urgent' } as const;
  const evictions = members(cluster).map((task) => ({ task, ...eviction, message: 'Needed.' }));
  apply(cluster.state, { evictions: evictions.slice(1) });
  apply(cluster.state, { evictions });

  for (const task of members(cluster)) {
    expect(task).toMatchObject({ status: 'PREEMPTING', eviction });
    expect(eventsOf(task).filter((event) => event.status === 'PREEMPTING')).toHaveLength(1);
  }
  expect(cluster.task('train').event.message).toMatch(/Instance 1 was preempted: Needed/);
  cluster.crashInstance('train', 0);
  untilRunsAgain(cluster);
  expect(failuresOf(cluster)).toEqual([0, 0, 0]);
  expect(cluster.observed('illegal-transition')).toEqual([]);
});

test('a drain of one host moves the gang, at no cost', async () => {
  const cluster = await running();
  const { host } = cluster.task('train', 1);
  cluster.write((state) => drainHost(state, state.ledger.host(host!)!));
  untilRunsAgain(cluster);
  expect(members(cluster).map((task) => task.host)).not.toContain(host);
  expect(failuresOf(cluster)).toEqual([0, 0, 0]);
});

test('a drain waits until the whole gang has somewhere to go', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'a', 'a', 'b', 'b') });
  run(cluster, train({ gang: { within: 'rack' } }));
  cluster.write((state) => drainHost(state, state.ledger.host('host-0')!));
  cluster.advance(10 * MINUTE);
  expect(statuses(cluster)).toEqual(['RUNNING', 'RUNNING', 'RUNNING']);

  cluster.addHost(inRacks('b')[0]);
  untilRunsAgain(cluster);
  expect(hostsOf(cluster, 'train')).toEqual(['host-3', 'host-4', 'host-5']);
});

test('a member that has finished gives its quota back', async () => {
  const cluster = await running({ tier: 'preferred' });
  const used = () => cluster.state.accounts.consumption('www').prodShared.cpu;
  const whole = used();
  cluster.crashInstance('train', 0, 0);
  cluster.settle();
  expect(used()).toBe((whole * 2) / 3);
});

test('a plan to add a member says that all start again, and where', async () => {
  const cluster = await running();
  const { jobs } = planJobs(cluster.state, [specOf(train({ instances: 4 }))], () => {});
  expect(jobs).toMatchObject([{ added: '3', replaced: '0-2', kept: '', unplaced: '' }]);
  expect(jobs[0]!.placements).toHaveLength(4);
});

describe('a request', () => {
  test.each([
    ['restart', restartJob],
    ['stop', stopJob],
  ])('to %s some members is refused', async (name, how) => {
    const cluster = await running();
    expect(() => cluster.change('train', how, [{ first: 0, last: 1 }])).toThrow(
      `is a gang, whose instances run together or not at all; ${name} all of it.`,
    );
  });

  test.each<[string, (cluster: Simulation) => unknown, number]>([
    ['restart', (cluster) => cluster.change('train', restartJob), 3],
    ['scale up', (cluster) => cluster.change('train', scaleJob, 4), 4],
    ['scale down', (cluster) => cluster.change('train', scaleJob, 2), 2],
    ['run other work', (cluster) => cluster.deploy(train({ env: { LR: '2' } })), 3],
    ['use other resources', (cluster) => cluster.deploy(train(cores(4))), 3],
  ])('to %s starts every member again, finished ones too', async (_, ask, size) => {
    const cluster = await running();
    cluster.crashInstance('train', 0, 0);
    cluster.settle();
    ask(cluster);
    untilRunsAgain(cluster, size);
    expect(peersSent(cluster).at(-1)!.addresses.split(',')).toHaveLength(size);
  });

  test('for another priority restarts nobody', async () => {
    const cluster = await running();
    run(cluster, train({ priority: 5 }));
    cluster.advance(MINUTE);
    expect(members(cluster).map(({ config }) => config.spec.priority)).toEqual([5, 5, 5]);
    expect(cluster.launchCount('train')).toBe(3);
  });

  test('for more memory, made while a failed gang stops, gives it a new start', async () => {
    const cluster = await running();
    cluster.crashInstance('train', 1);
    cluster.settle();
    cluster.deploy(train({ resources: { cpu: 3, ram: '1GiB' } }));
    untilRunsAgain(cluster);
  });

  test('to stop stops it for good, though a member has finished', async () => {
    const cluster = await running();
    cluster.crashInstance('train', 0, 0);
    cluster.settle();
    cluster.change('train', stopJob);
    cluster.advance(MINUTE);
    expect(status(cluster)).toMatchObject({ state: 'stopped', counts: { stopped: 3 } });
    expect(cluster.state.tables.holds.size).toBe(0);
  });

  test('to delete it between attempts leaves nothing', async () => {
    const cluster = await running({ maxFailures: 2 });
    cluster.crashInstance('train', 0);
    cluster.settle();
    cluster.change('train', deleteJob);
    cluster.advance(MINUTE);
    const { jobs, tasks, holds } = cluster.state.tables;
    expect([jobs.size, tasks.size, holds.size]).toEqual([0, 0, 0]);
  });

  test('to make a gang of running instances starts them again, and one to make it a service is refused', async () => {
    const cluster = await running({ gang: false });
    cluster.deploy(train());
    untilRunsAgain(cluster);
    expect(() => cluster.deploy(service('train'))).toThrow('is a gang and cannot become a service');
  });
});

test('a large gang is stopped, and made PENDING, all at once', async () => {
  const ports = { first: 20_000, last: 20_999 };
  const cluster = await simulate({ hosts: [{ resources: { ram: 99_999 }, ports }] });
  const { taskCounts } = cluster.state.indexes;
  run(cluster, train({ instances: 300, maxFailures: 2, ...cores(0.01) }));
  cluster.crashInstance('train', 299);
  cluster.until(() => taskCounts.FAILED > 0);
  expect(taskCounts.RESTARTING).toBe(299);
  cluster.until(() => taskCounts.THROTTLED > 0);
  expect(taskCounts.THROTTLED).toBe(300);
  cluster.until(() => taskCounts.THROTTLED < 300);
  expect(taskCounts.THROTTLED).toBe(0);
});
