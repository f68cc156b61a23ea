import { describe, expect, test } from 'vitest';
import {
  drain,
  drainWaits,
  modeOf,
  outcome,
  releases,
  roll,
  updateOf,
  updateWaits,
  watchServing,
  web,
} from '../../../test/simulation/changing.ts';
import { simulate, specOf } from '../../../test/simulation/cluster.ts';
import { cores, preferred, run, victimsIn } from '../../../test/simulation/stories.ts';
import { running } from '../../../test/simulation/telling.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { restartJob, scaleJob } from '../controllers/changes.ts';
import { mistakesIn } from '../jobs/admission.ts';
import { isAllowed } from '../state/approvals.ts';

const SLOW = { env: { START_MS: '5000' } };
const AT_ONCE = { update: { batchSize: 100, watch: '0s' } };

describe('a count or a percentage', () => {
  test.for([
    [{ count: 7 }, 10, 7],
    [{ count: 1 }, 2, 1],
    [{ percentage: 75 }, 10, 8],
    [{ percentage: 99 }, 3, 2],
    [{ percentage: 50 }, 1, 0],
  ])('%j of %i keeps %i up through an update and a restart', async ([sla, instances, up]) => {
    const job = { sla, instances, ...AT_ONCE, ...SLOW };
    const cluster = await running(web(1, job));
    cluster.advance(MINUTE);
    for (const change of [
      () => cluster.deploy(web(2, job)),
      () => cluster.change('web', restartJob),
    ]) {
      const fewest = watchServing(cluster);
      change();
      expect([outcome(cluster), fewest()]).toEqual(['ROLLED_FORWARD', up]);
    }
  });

  test('of 20 at 90%, two leave a host at once and the third when a replacement has run for 30m', async () => {
    const hosts = [{ resources: { cpu: 3000 } }, { resources: { cpu: 17_000 } }];
    const sla = { percentage: 90, for: '30m' };
    const cluster = await running(web(1, cores(1, { instances: 20, sla, atMostOne: true })), {
      hosts,
    });
    cluster.addHost();
    cluster.advance(HOUR);
    drain(cluster, 'host-0');
    expect(drainWaits(cluster, 'host-0')).toEqual([
      'its SLA needs 18 up for 30m, and stopping this one would leave 17',
    ]);
    expect(cluster.until(() => modeOf(cluster, 'host-0') === 'DRAINED') / MINUTE).toBeCloseTo(30);
  });

  test('is one budget for an update and the drains of several hosts', async () => {
    const job = { instances: 6, sla: { count: 4 }, atMostOne: true, ...AT_ONCE, ...SLOW };
    const cluster = await running(web(1, job), { hosts: 4 });
    cluster.advance(MINUTE);
    const fewest = watchServing(cluster);
    drain(cluster, 'host-0');
    drain(cluster, 'host-1');
    roll(cluster, web(2, job));
    expect([outcome(cluster), fewest()]).toEqual(['ROLLED_FORWARD', 4]);
    cluster.until(() => ['host-0', 'host-1'].every((host) => modeOf(cluster, host) === 'DRAINED'));
    expect(fewest()).toBe(4);
  });

  test('is not charged the deadline for the turns that others take', async () => {
    const update = { batchSize: 6, deadline: '1m' };
    const job = { instances: 6, sla: { count: 5, for: '5m' }, update };
    const cluster = await running(web(1, job));
    cluster.advance(HOUR);
    roll(cluster, web(2, job));
    expect(outcome(cluster)).toBe('ROLLED_FORWARD');
  });

  test('fails an update that it holds up for good, and lets a sick instance be fixed', async () => {
    const job = { instances: 3, sla: { count: 2 } };
    const cluster = await running(web(1, job));
    cluster.host('host-0').setReady(cluster.task('web', 2).id, false);
    cluster.settle();
    roll(cluster, web(2, job));
    expect([outcome(cluster), cluster.launchCount('web')]).toEqual(['ROLLED_BACK', 3]);
    expect(updateOf(cluster).failures[0].message).toMatch('its SLA needs 2 up');
    roll(cluster, web(2, job), '2');
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_FORWARD', '1 1 2']);
  });

  test('cannot be made impossible by scaling', async () => {
    const cluster = await running(web(1, { instances: 3, sla: { count: 2 } }));
    expect(() => cluster.change('web', scaleJob, 2)).toThrow('lower sla.count first');
  });
});

describe('a coordinator', () => {
  const URL = 'http://coordinator.test/sla';
  const settings = { coordinatorUrls: [URL] };
  const job = { instances: 3, sla: { coordinator: URL }, atMostOne: true, ...AT_ONCE };

  test('is asked about one task at a time, and again after a no', async () => {
    const cluster = await running(web(1, job), { settings });
    const open = [];
    cluster.coordinator = ({ task }) => {
      open.push(cluster.questions.length - open.length);
      return task.instance === 1 ? 'said no' : undefined;
    };
    roll(cluster, web(2, job));
    cluster.advance(25 * SECOND);
    expect(releases(cluster)).toBe('2 1 2');
    expect(updateWaits(cluster)).toEqual(['its coordinator said no']);
    expect(cluster.questions.map(({ task }) => task.instance)).toEqual([0, 1, 2, 1, 1]);
    expect(open).toEqual([1, 1, 1, 1, 1]);
    cluster.coordinator = () => undefined;
    expect(outcome(cluster)).toBe('ROLLED_FORWARD');
  });

  test('is one of at most ten that are asked at once for its role', async () => {
    const cluster = await simulate({ settings });
    for (let i = 0; i < 15; i++) {
      run(cluster, web(1, { name: `job${i}`, sticky: true, sla: { coordinator: `${URL}/${i}` } }));
    }
    let answered = 0;
    let most = 0;
    cluster.coordinator = () => void (most = Math.max(most, cluster.questions.length - answered++));
    drain(cluster, 'host-0');
    expect([most, answered, modeOf(cluster, 'host-0')]).toEqual([10, 15, 'DRAINED']);
  });

  test("is asked while another role's slow coordinators take all that they may", async () => {
    const cluster = await simulate({ settings });
    const asking = (name, role) =>
      web(1, { name, role, sticky: true, sla: { coordinator: `${URL}/${name}` } });
    for (let i = 0; i < 21; i++) run(cluster, asking(`slow${i}`, 'www'));
    run(cluster, asking('other', 'db'));
    let atFirstAnswer;
    cluster.coordinator = () => void (atFirstAnswer ??= cluster.questions.map(({ url }) => url));
    drain(cluster, 'host-0');
    expect(atFirstAnswer).toContain(`${URL}/other`);
  });

  test('hears how long is left of a drain, and is overruled at its deadline', async () => {
    const cluster = await running(web(1, { ...job, instances: 1 }), { settings, hosts: 2 });
    const { host } = cluster.task('web');
    cluster.coordinator = () => 'said no';
    drain(cluster, host, 25 * SECOND);
    cluster.until(() => modeOf(cluster, host) === 'DRAINED');
    const asked = cluster.questions.map(({ forcedInMs }) => Math.round(forcedInMs / SECOND));
    expect([asked, cluster.questions[0].statusKey]).toEqual([[25, 15, 5], 'drain']);
  });

  test('is not waited for by a higher tier, whose victim says so', async () => {
    const cluster = await running(web(1, cores(4, { ...job, instances: 1 })), { settings });
    run(cluster, preferred('big', 4));
    cluster.advance(MINUTE);
    expect(victimsIn(cluster)[0].event.previous.message).toMatch("below the job's SLA");
    expect(cluster.questions).toEqual([]);
  });

  test('that is no longer allowed is not asked, and holds a drain until the job is fixed', async () => {
    const cluster = await running(web(1, { ...job, instances: 1 }), { hosts: 2 });
    const { host } = cluster.task('web');
    drain(cluster, host);
    cluster.advance(HOUR);
    expect(drainWaits(cluster, host)[0]).toMatch('its coordinator is no longer allowed');
    roll(cluster, web(1, { ...job, instances: 1, sla: undefined }));
    expect([modeOf(cluster, host), cluster.questions]).toEqual(['DRAINED', []]);
  });

  test('must be on the operator’s list', async () => {
    const { state } = await simulate();
    expect(mistakesIn(state, specOf(web(1, job)))).toEqual([
      { path: ['sla', 'coordinator'], message: expect.stringMatching('coordinators.allow') },
    ]);
  });

  test.for([
    [URL, true],
    [`${URL}/web?x=1`, true],
    [`${URL}ck`, false],
    [`${URL}/../admin`, false],
    [`${URL}/..%2Fadmin`, false],
    ['https://coordinator.test/sla', false],
    ['http://coordinator.test:81/sla', false],
    ['http://coordinator.test@other.test/sla', false],
    ['http://:secret@coordinator.test/sla', false],
  ])('at %s is allowed: %s', ([url, allowed]) => {
    expect(isAllowed(url, [URL])).toBe(allowed);
  });
});
