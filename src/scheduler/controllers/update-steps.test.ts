import { describe, expect, test } from 'vitest';
import {
  CRASHES,
  drain,
  NEVER_STARTS,
  outcome,
  releases,
  remove,
  roll,
  steer,
  updateOf,
  updateWaits,
  watchServing,
  web,
} from '../../../test/simulation/changing.ts';
import { service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, preferred, run, stopsIn, victimNames } from '../../../test/simulation/stories.ts';
import { running } from '../../../test/simulation/telling.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { formatRanges } from '../../model/ranges.ts';
import { restartJob, stopJob } from './changes.ts';
import { abortUpdate, pauseUpdate, resumeUpdate } from './update-control.ts';

const THREE = { instances: 3 };

/** The first instance has its new task, which is being watched. */
async function watching(update, options) {
  const cluster = await running(web(1, THREE), options);
  roll(cluster, web(2, { ...THREE, update }));
  return cluster;
}

/** Crashes the instance's task, and waits for the next to run. */
function crash(cluster, instance) {
  const { id } = cluster.task('web', instance);
  cluster.crashInstance('web', instance);
  cluster.until(() => cluster.task('web', instance).id !== id);
  cluster.until(() => cluster.task('web', instance).status === 'RUNNING');
  cluster.settle();
}

const secondsTaken = (cluster) => {
  const { events } = updateOf(cluster);
  return Math.round((events.at(-1).atMs - events[0].atMs) / SECOND);
};

describe('one instance', () => {
  test('is stopped, started and watched, and its tasks never overlap', async () => {
    const cluster = await running(web(1, stopsIn(3 * SECOND)));
    cluster.time.afterStep = () => expect(cluster.runningInstances('web')).not.toEqual([0, 0]);
    roll(cluster, web(2, { env: { START_MS: '4000' } }));
    const waits = [0, 5, 5].flatMap((seconds) => {
      cluster.advance(seconds * SECOND);
      return updateWaits(cluster);
    });
    expect(waits).toEqual([
      'its old task on host-0 is stopping',
      'its new task on host-0 is STARTING',
      'its new task is healthy, and is watched for 10s',
    ]);
    expect([outcome(cluster), secondsTaken(cluster)]).toEqual(['ROLLED_FORWARD', 17]);
    expect(cluster.tasks('web')[0].event.previous.message).toBe('Killed for job update 1');
  });

  test('is watched afresh once it is ready again', async () => {
    const cluster = await running(web(1));
    roll(cluster, web(2));
    for (const ready of [false, true]) {
      cluster.advance(8 * SECOND);
      cluster.host('host-0').setReady(cluster.task('web').id, ready);
    }
    expect([outcome(cluster), secondsTaken(cluster)]).toEqual(['ROLLED_FORWARD', 26]);
  });

  test('does not pass on the word of a host that has fallen silent', async () => {
    const cluster = await watching({});
    cluster.cutOff('host-0');
    cluster.crashInstance('web', 0);
    cluster.advance(30 * SECOND);
    expect(updateWaits(cluster)).toEqual(['its host, host-0, is not connected']);
    cluster.reconnect('host-0');
    expect(outcome(cluster)).toBe('ROLLED_BACK');
  });

  test('goes back to its host, and other work there is not held up meanwhile', async () => {
    const cluster = await simulate({ hosts: 3 });
    run(cluster, service('filler', cores(4, { instances: 2 })), web(1, cores(3, stopsIn(MINUTE))));
    const { host } = cluster.task('web');
    cluster.change('filler', stopJob);
    roll(cluster, web(2, cores(3)));
    run(cluster, service('small', cores(1, { constraints: { host } })));
    expect(cluster.task('small').status).toBe('RUNNING');
    run(cluster, service('rival', cores(3, { constraints: { host } })));
    outcome(cluster);
    expect([cluster.task('web').host, cluster.task('rival').status]).toEqual([host, 'PENDING']);
  });

  test('with affinity off it goes to the best host, and still has its own to fall back on', async () => {
    const cluster = await running(web(1, cores(3)));
    run(cluster, service('rival', cores(4)));
    const release = (n) => web(n, cores(3, { update: { affinity: false } }));
    roll(cluster, release(2));
    expect([outcome(cluster), cluster.task('rival').status]).toEqual(['ROLLED_FORWARD', 'PENDING']);

    cluster.change('rival', stopJob);
    cluster.addHost({ resources: { cpu: 3000 } });
    roll(cluster, release(3));
    expect([outcome(cluster), cluster.task('web').host]).toEqual(['ROLLED_FORWARD', 'host-1']);
  });
});

describe('failures', () => {
  test('with limits of 1 and 1, the update turns back when a second instance has died twice', async () => {
    const limits = { maxInstanceFailures: 1, maxFailedInstances: 1 };
    const cluster = await watching({ ...limits, batchSize: 2, watch: '5m' });
    for (const instance of [0, 1, 0]) crash(cluster, instance);
    expect(updateOf(cluster).status).toBe('ROLLING_FORWARD');
    expect(releases(cluster)).toBe('2 2 2');
    crash(cluster, 1);
    expect(updateOf(cluster).events.at(-1)).toMatchObject({
      status: 'ROLLING_BACK',
      message: 'Latest failure: instance 1: Exited with code 1.',
    });
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '1 1 1']);
  });

  test('within the limit it ends forward, failed instances and all', async () => {
    const cluster = await watching({ maxFailedInstances: 1 });
    crash(cluster, 0);
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_FORWARD', '2 2 2']);
    expect(formatRanges(updateOf(cluster).failed)).toBe('0');
  });

  test('with no rollback it ends FAILED, and leaves the tasks as they are', async () => {
    const cluster = await watching({ rollback: false });
    cluster.crashInstance('web', 0, 0);
    expect([outcome(cluster), releases(cluster)]).toEqual(['FAILED', '2 1 1']);
  });

  test('a rollback has fresh counts, and ends FAILED beyond them', async () => {
    const cluster = await watching({ maxInstanceFailures: 1 });
    for (let i = 0; i < 3; i++) crash(cluster, 0);
    expect(updateOf(cluster).status).toBe('ROLLING_BACK');
    crash(cluster, 0);
    expect(updateOf(cluster).status).toBe('FAILED');
    expect(updateOf(cluster).failures.map(({ direction }) => direction)).toEqual([
      'forward',
      'back',
    ]);
  });

  test('counts outlast a pause, a restart of the server and the tasks themselves', async () => {
    const cluster = await watching(
      { maxInstanceFailures: 2 },
      { settings: { historyMaxTasks: 0 } },
    );
    crash(cluster, 0);
    await cluster.crash();
    steer(cluster, pauseUpdate);
    crash(cluster, 0);
    crash(cluster, 0);
    await cluster.crash();
    steer(cluster, resumeUpdate);
    expect(outcome(cluster)).toBe('ROLLED_BACK');
  });

  test.for(
    Object.entries({
      'a drain': (cluster, host) => drain(cluster, host, 0),
      'a reboot': (cluster, host) => cluster.host(host).reboot(),
      'a lost host': remove,
      preemption: (cluster, host) => run(cluster, preferred('big', 4, { constraints: { host } })),
    }),
  )('%s during the watch is not the fault of the release', async ([, mishap]) => {
    const cluster = await watching({ watch: '1m' }, { hosts: 2 });
    const { id, host } = cluster.task('web');
    mishap(cluster, host);
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_FORWARD', '2 2 2']);
    expect(cluster.task('web').id).not.toBe(id);
  });

  test.for([
    [false, 'ROLLED_FORWARD'],
    [true, 'ROLLED_BACK'],
  ])('a crash just after the watch, with watchUntilEnd %s: %s', async ([watchUntilEnd, end]) => {
    const cluster = await watching({ watchUntilEnd });
    cluster.advance(15 * SECOND);
    cluster.crashInstance('web', 0);
    expect(outcome(cluster)).toBe(end);
  });

  test('a rollback does not wait on an instance that it never touched', async () => {
    const cluster = await watching({});
    cluster.host('host-0').setReady(cluster.task('web', 2).id, false);
    cluster.crashInstance('web', 0);
    expect([outcome(cluster), secondsTaken(cluster)]).toEqual(['ROLLED_BACK', 10]);
    expect(cluster.launchCount('web')).toBe(5);
  });
});

describe('pitfall 20: a bad release ends, goes back and names its cause', () => {
  const update = { deadline: '2m' };

  test.for([
    ['crashes', CRASHES, 'Exited with code 3.'],
    ['never starts', NEVER_STARTS, 'No progress in 2m: its new task on host-0 is STARTING.'],
    [
      'fits nowhere',
      cores(5),
      'No progress in 2m: its successor would have nowhere to go (Insufficient: CPU).',
    ],
  ])('if it %s, while the server keeps failing', async ([, flaw, message]) => {
    const cluster = await running(web(1, THREE));
    roll(cluster, web(2, { ...THREE, update, ...flaw }));
    for (let i = 0; i < 3; i++) {
      cluster.advance(20 * SECOND);
      await cluster.crash({ downMs: 5 * SECOND });
    }
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '1 1 1']);
    expect(updateOf(cluster).failures).toMatchObject([{ instance: 0, message }]);
    expect(secondsTaken(cluster)).toBeLessThan(150);
  });

  test('with the exit code and stderr of a task that could not start', async () => {
    const cluster = await running(web(1));
    roll(cluster, web(2, NEVER_STARTS));
    const cause = { message: 'Could not start: 404.', exitCode: 22, stderr: 'not found\n' };
    const { id } = cluster.task('web');
    cluster.host('host-0').end(id, { state: 'TASK_FAILED', ...cause });
    expect(outcome(cluster)).toBe('ROLLED_BACK');
    expect(updateOf(cluster).failures).toMatchObject([{ ...cause, task: id }]);
  });

  test('with the check that fails', async () => {
    const cluster = await watching(update);
    cluster.host('host-0').setReady(cluster.task('web').id, false, 'GET /ready gave 503');
    expect(outcome(cluster)).toBe('ROLLED_BACK');
    expect(updateOf(cluster).failures[0].message).toMatch(/is not ready: GET \/ready gave 503/);
  });
});

describe('a crash of the server changes nothing in the outcome', () => {
  test.for([
    ['a good update', {}, 'ROLLED_FORWARD', '2 2 2'],
    ['a good surge', { update: { surge: true } }, 'ROLLED_FORWARD', '2 2 2'],
    ['a bad update', CRASHES, 'ROLLED_BACK', '1 1 1'],
  ])('of %s, after whichever commit it comes', async ([, fields, end, reached]) => {
    async function play(crashAfter) {
      const cluster = await running(web(1, THREE));
      roll(cluster, web(2, { ...THREE, ...fields }));
      const before = cluster.disk.commits;
      if (crashAfter !== undefined) {
        cluster.until(() => cluster.disk.commits >= before + crashAfter);
        await cluster.crash({ downMs: HOUR, commit: crashAfter % 2 ? 'lost' : 'written' });
      }
      expect([outcome(cluster), releases(cluster)]).toEqual([end, reached]);
      const sound = cluster.host('host-0').started.filter(({ spec }) => spec.command === 'serve');
      return { launches: sound.length, commits: cluster.disk.commits - before };
    }
    const { launches, commits } = await play();
    for (let i = 0; i < commits; i++) expect((await play(i)).launches).toBe(launches);
  });
});

describe('room', () => {
  test('nothing is stopped for a successor that does not fit, until it does', async () => {
    const cluster = await running(web(1));
    roll(cluster, web(2, cores(6)));
    cluster.advance(5 * MINUTE);
    expect(cluster.task('web').status).toBe('RUNNING');
    cluster.addHost({ resources: { cpu: 8000 } });
    expect([outcome(cluster), cluster.task('web').host]).toEqual(['ROLLED_FORWARD', 'host-1']);
  });

  test('what the successor may preempt counts, also once an SLA lets go of it', async () => {
    const cluster = await simulate();
    const sla = { count: 1, for: '1m' };
    run(cluster, web(1, cores(1)), service('lesser', cores(1, { instances: 2, sla })));
    cluster.advance(MINUTE / 2);
    cluster.crashInstance('lesser', 1);
    cluster.advance(MINUTE * 0.75);
    roll(cluster, web(2, cores(3, { priority: 1 })));
    expect([outcome(cluster), victimNames(cluster)]).toEqual(['ROLLED_FORWARD', ['lesser']]);
  });
});

describe('a surge', () => {
  const surge = { update: { surge: true, deadline: '2m' } };

  test('keeps every instance serving, in an update and in a restart', async () => {
    const cluster = await running(web(1, THREE));
    const fewest = watchServing(cluster);
    roll(cluster, web(2, { ...THREE, ...surge, env: { START_MS: '3000' } }));
    expect(releases(cluster)).toBe('1+2 1 1');
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_FORWARD', '2 2 2']);
    cluster.change('web', restartJob);
    expect([outcome(cluster), cluster.launchCount('web'), fewest()]).toEqual([
      'ROLLED_FORWARD',
      9,
      3,
    ]);
  });

  test('of a bad release never touches the old tasks', async () => {
    const cluster = await running(web(1, THREE));
    const before = cluster.tasks('web');
    roll(cluster, web(2, { ...THREE, ...surge, ...CRASHES }));
    expect(outcome(cluster)).toBe('ROLLED_BACK');
    expect(cluster.tasks('web', 'RUNNING')).toEqual(before);
  });

  test('that cannot fit says why, and waits until the deadline', async () => {
    const cluster = await running(web(1, cores(3)));
    roll(cluster, web(2, cores(3, surge)));
    expect(updateWaits(cluster)).toEqual(['its new task has no host (Insufficient: CPU)']);
    expect([outcome(cluster), secondsTaken(cluster)]).toEqual(['ROLLED_BACK', 130]);
    expect([releases(cluster), cluster.launchCount('web')]).toEqual(['1', 1]);
  });

  test('that is aborted keeps the old copy, or the new one if the old has died', async () => {
    const cluster = await watching({ surge: true, batchSize: 2 });
    const [old] = cluster.tasks('web');
    cluster.host('host-0').end(old.id, { state: 'TASK_FAILED' });
    cluster.settle();
    steer(cluster, abortUpdate);
    cluster.advance(HOUR);
    expect([releases(cluster), cluster.launchCount('web')]).toEqual(['2 1 1', 5]);
  });
});
