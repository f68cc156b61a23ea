import { describe, expect, test } from 'vitest';
import {
  drain,
  drainView,
  drainWaits,
  enterMode,
  modeOf,
  outcome,
  releases,
  remove,
  roll,
  watchServing,
  web,
} from '../../../test/simulation/changing.ts';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, preferred, run, stopsIn } from '../../../test/simulation/stories.ts';
import { historyOf, running } from '../../../test/simulation/telling.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { eventsOf } from '../../model/task.ts';

const SLOW = { env: { START_MS: '30000' } };

/** The job runs on host-0, and host-1 is empty. */
async function withSpare(job) {
  const cluster = await running(job);
  cluster.addHost();
  cluster.advance(MINUTE);
  return cluster;
}

const untilDrained = (cluster, host = 'host-0') =>
  Math.round(cluster.until(() => modeOf(cluster, host) === 'DRAINED') / SECOND);

const drainMessage = (task) => eventsOf(task).find(({ status }) => status === 'DRAINING').message;

describe('modes', () => {
  test('a SCHEDULED host keeps its tasks, and gets more only when no other has room', async () => {
    const cluster = await withSpare(service('old'));
    enterMode(cluster, 'host-0', 'SCHEDULED');
    run(cluster, service('new', cores(1, { instances: 5 })));
    expect(hostsOf(cluster, 'new')).toEqual(['host-0', 'host-1', 'host-1', 'host-1', 'host-1']);
    expect(cluster.launchCount('old')).toBe(1);
  });

  test('an update does not send a task back to a SCHEDULED host', async () => {
    const cluster = await withSpare(web(1));
    enterMode(cluster, 'host-0', 'SCHEDULED');
    roll(cluster, web(2));
    expect(hostsOf(cluster, 'web')).toEqual(['host-1']);
  });

  test('an empty host is DRAINED at once, stays so across restarts, and takes work once activated', async () => {
    const cluster = await simulate();
    drain(cluster, 'host-0');
    await cluster.crash();
    run(cluster, preferred('web', 1));
    cluster.advance(HOUR);
    expect([modeOf(cluster, 'host-0'), cluster.task('web').status]).toEqual(['DRAINED', 'PENDING']);
    enterMode(cluster, 'host-0', 'NONE');
    expect(cluster.task('web').status).toBe('RUNNING');
  });

  test('the drain of a dead host says so, and removing the host frees its tasks', async () => {
    const cluster = await withSpare(web(1, { atMostOne: true }));
    cluster.cutOff('host-0');
    drain(cluster, 'host-0');
    cluster.advance(DAY);
    expect(drainWaits(cluster, 'host-0')).toEqual(['its host, host-0, is not connected']);
    remove(cluster, 'host-0');
    expect(hostsOf(cluster, 'web')).toEqual(['host-1']);
  });
});

describe('pitfall 19: a service’s only instance', () => {
  test('is replaced by one that is healthy first, with no wait beyond that', async () => {
    const cluster = await withSpare(web(1, SLOW));
    const fewest = watchServing(cluster);
    drain(cluster, 'host-0');
    expect(drainWaits(cluster, 'host-0')).toEqual(['its new task on host-1 is STARTING']);
    expect([untilDrained(cluster), fewest(), cluster.launchCount('web')]).toEqual([30, 1, 2]);
    expect(drainMessage(cluster.tasks('web')[0])).toBe('Draining machine for maintenance.');
  });

  test.for([
    [{}, 'its new task has no host (Host draining for maintenance)'],
    [{ atMostOne: true }, 'its successor would have nowhere to go (Host draining for maintenance)'],
  ])('with %j and nowhere to go stays, and says why, until a host joins', async ([fields, why]) => {
    const cluster = await running(web(1, fields));
    drain(cluster, 'host-0');
    await cluster.crash();
    cluster.advance(DAY);
    expect([drainWaits(cluster, 'host-0'), cluster.runningInstances('web')]).toEqual([[why], [0]]);
    cluster.addHost();
    expect(untilDrained(cluster)).toBe(0);
  });

  test('stays while its replacement keeps crashing', async () => {
    const cluster = await withSpare(web(1, SLOW));
    const fewest = watchServing(cluster);
    drain(cluster, 'host-0');
    cluster.crashInstance('web', 0);
    cluster.settle();
    expect(drainWaits(cluster, 'host-0')[0]).toMatch('waits to try again');
    untilDrained(cluster);
    expect([fewest(), cluster.launchCount('web')]).toEqual([1, 3]);
  });

  test('moves twice if the host that it went to is drained as well', async () => {
    const cluster = await withSpare(web(1, SLOW));
    const fewest = watchServing(cluster);
    drain(cluster, 'host-0');
    drain(cluster, 'host-1');
    cluster.addHost();
    untilDrained(cluster);
    expect([hostsOf(cluster, 'web'), fewest()]).toEqual([['host-2'], 1]);
  });

  test('is kept, and its replacement stopped, if the drain is called off', async () => {
    const cluster = await withSpare(web(1, SLOW));
    const [old] = cluster.tasks('web');
    drain(cluster, 'host-0', MINUTE);
    enterMode(cluster, 'host-0', 'NONE');
    cluster.advance(HOUR);
    expect([cluster.tasks('web', 'RUNNING'), cluster.runningInstances('web')]).toEqual([
      [old],
      [0],
    ]);
  });

  test('goes on serving if an update comes in the middle of its move', async () => {
    const cluster = await withSpare(web(1, SLOW));
    const fewest = watchServing(cluster);
    drain(cluster, 'host-0');
    roll(cluster, web(2, SLOW));
    expect([outcome(cluster), releases(cluster), fewest()]).toEqual(['ROLLED_FORWARD', '2', 1]);
    expect(modeOf(cluster, 'host-0')).toBe('DRAINED');
  });
});

describe('where two copies cannot be', () => {
  test('a batch task is stopped and runs again, with no failure counted', async () => {
    const cluster = await withSpare(batch('sum', { command: 'sleep 600', ...stopsIn(5000) }));
    drain(cluster, 'host-0');
    expect(cluster.runningInstances('sum')).toEqual([0]);
    expect(untilDrained(cluster)).toBe(5);
    cluster.advance(HOUR);
    expect(historyOf(cluster.tasks('sum')[0]).slice(-2)).toEqual(['DRAINING', 'KILLED']);
    expect(cluster.task('sum')).toMatchObject({ status: 'FINISHED', lineage: { failures: 0 } });
  });

  test('one per rack, in every rack, is stopped first so that its rack has a place', async () => {
    const cluster = await simulate({ hosts: [{ attributes: { rack: ['a'] } }] });
    run(cluster, web(1, { constraints: { rack: 'limit:1' } }));
    cluster.addHost({ attributes: { rack: ['a'] } });
    cluster.settle();
    drain(cluster, 'host-0');
    expect([modeOf(cluster, 'host-0'), hostsOf(cluster, 'web')]).toEqual(['DRAINED', ['host-1']]);
  });
});

describe('pitfall 18: a job that is below its SLA', () => {
  /** Instances 1 and 2 are sick, and all three are on host-0. */
  async function degraded() {
    const cluster = await withSpare(
      web(1, { instances: 3, sla: { count: 2, for: '1m' }, atMostOne: true }),
    );
    cluster.host('host-0').setReady(cluster.task('web', 1).id, false);
    cluster.crashInstance('web', 2);
    enterMode(cluster, 'host-1', 'SCHEDULED');
    cluster.advance(10 * SECOND);
    enterMode(cluster, 'host-1', 'NONE');
    expect(hostsOf(cluster, 'web')).toEqual(['host-0', 'host-0', 'host-0']);
    cluster.host('host-1').ignores = ({ type }) => type === 'launch';
    return cluster;
  }

  test('loses at once what adds nothing to it, and the drain names the job and the shortfall', async () => {
    const cluster = await degraded();
    drain(cluster, 'host-0', HOUR);
    expect(drainView(cluster, 'host-0')).toMatchObject({
      deadline: expect.stringMatching(/^2030-01-01T01:01:10/),
      left: 1,
      tasks: [
        {
          job: 'www/devel/web',
          instance: 0,
          waitingOn: { detail: 'its SLA needs 2 up for 1m, and stopping this one would leave 0' },
        },
      ],
    });
  });

  test('is forced only at the deadline, which outlasts the server and which a repeat replaces', async () => {
    const cluster = await degraded();
    drain(cluster, 'host-0', MINUTE);
    drain(cluster, 'host-0');
    cluster.advance(HOUR);
    drain(cluster, 'host-0', HOUR);
    await cluster.crash({ downMs: 20 * MINUTE });
    expect(untilDrained(cluster)).toBe(40 * 60);
    expect(drainMessage(cluster.tasks('web')[0])).toMatch('Its deadline has passed.');
  });
});
