/** Preemption for a gang, and of one. */
import { describe, expect, test } from 'vitest';
import { drain } from '../../../test/simulation/changing.ts';
import { batch, service, simulate, specOf } from '../../../test/simulation/cluster.ts';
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
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { planJobs } from '../explain/plan.ts';
import { explainJob } from '../explain/why.ts';

const held = (cluster) => cluster.state.tables.holds.all();
const gang = (name, instances, more = {}) =>
  batch(name, cores(4, { gang: true, instances, command: 'serve', ...more }));
const train = (instances, more = {}) => gang('train', instances, { tier: 'preferred', ...more });
const low = (instances, more = {}, name = 'low') =>
  batch(name, cores(4, { role: 'db', instances, command: 'serve', ...stopsIn(5000), ...more }));
const starts = (cluster, count) =>
  cluster.until(() => cluster.launchCount('train') === count, MINUTE);

describe('for a gang', () => {
  test('free room counts, the rest is freed in one commit, and the holds expire together', async () => {
    const cluster = await simulate({ hosts: 5 });
    run(cluster, low(1, { stop: { grace: '1m' } }, 'slow'), low(2), train(5));
    cluster.until(() => victimsIn(cluster).length > 0);

    const expiries = new Set(held(cluster).map(({ expiresAtMs }) => expiresAtMs));
    expect([victimsIn(cluster).length, held(cluster).length, expiries.size]).toEqual([3, 5, 1]);
    run(cluster, batch('small', cores(1, { instances: 20 })));
    await cluster.crash();
    starts(cluster, 5);
    expect([victimsIn(cluster).length, cluster.launchCount('small')]).toEqual([3, 0]);
  });

  test.for([
    ['a host is not to be had', train(4), [preferred('fixed', 1), low(3)]],
    ['no rack is large enough', train(3, { gang: { within: 'rack' } }), [low(4)]],
    ['its limit allows too few', train(3, { constraints: { rack: 'limit:1' } }), [low(4)]],
    [
      'an SLA protects one victim',
      gang('train', 2, { priority: 1 }),
      [service('web', cores(4, { instances: 4, sla: { count: 3 } }))],
    ],
  ])('nobody is stopped if %s', async ([, job, others]) => {
    const cluster = await simulate({ hosts: inRacks('a', 'a', 'b', 'b') });
    for (const other of others) run(cluster, other);
    run(cluster, job);
    const whyNot = explainJob(cluster.state, cluster.job('train')).groups[0].summary;
    cluster.advance(10 * MINUTE);

    expect([victimsIn(cluster), cluster.launchCount('train')]).toEqual([[], 0]);
    expect(held(cluster).filter(({ kind }) => kind === 'preemption')).toEqual([]);
    expect(whyNot).not.toBe('Preemption will make room.');
  });

  test('within a rack, it takes the one that costs least', async () => {
    const cluster = await simulate({ hosts: inRacks('a', 'a', 'b', 'b', 'c') });
    run(cluster, low(3, { constraints: { host: 'host-0,host-1,host-2' } }));
    run(cluster, train(2, { gang: { within: 'rack' } }));
    starts(cluster, 2);

    expect([hostsOf(cluster, 'train'), victimsIn(cluster).length]).toEqual([
      ['host-2', 'host-3'],
      1,
    ]);
  });

  test.for([
    ['cores', { cpu: 1 }, 4],
    ['GPUs', { cpu: 0.5, gpu: 1 }, 2],
    ['parts of GPUs', { cpu: 0.5, gpu: 0.5 }, 4],
  ])('several members share the %s of a host', async ([, resources, each]) => {
    const cluster = await simulate({ hosts: Array(2).fill({ resources: { gpu: 2000 } }) });
    run(cluster, low(4, { resources: { cpu: 2, gpu: 1 } }), train(2 * each, { resources }));
    starts(cluster, 2 * each);

    expect(victimsIn(cluster)).toHaveLength(4);
  });

  test('a small victim is spared when a large one frees enough for all', async () => {
    const cluster = await simulate({ hosts: [{ resources: { cpu: 1000 } }, {}] });
    run(cluster, low(1, {}, 'large'), low(1, cores(1), 'small'), train(4, cores(1)));
    starts(cluster, 4);

    expect(victimNames(cluster)).toEqual(['large']);
  });

  test('when one of its hosts is lost, it keeps the others and frees one more', async () => {
    const cluster = await simulate({ hosts: 4, settings: { hostTimeoutMs: 5 * SECOND } });
    run(cluster, low(4, { ...stopsIn(40_000), stop: { grace: '1m' } }), train(3));
    cluster.until(() => victimsIn(cluster).length > 0);
    cluster.settle();
    cluster.cutOff(held(cluster)[0].host);
    cluster.until(() => cluster.launchCount('train') === 3, 2 * MINUTE);

    expect(victimsIn(cluster)).toHaveLength(4);
  });

  test('of two that want the same hosts, one gets them all', async () => {
    const cluster = await simulate({ hosts: 4 });
    run(cluster, low(4), train(3), gang('other', 3, { tier: 'preferred', role: 'ads' }));
    cluster.advance(HOUR);

    expect([cluster.launchCount('train'), cluster.launchCount('other')]).toEqual([3, 0]);
    expect(victimsIn(cluster)).toHaveLength(3);
  });
});

describe('of a gang', () => {
  const victim = (instances, more = {}) => low(instances, { gang: true, ...more }, 'crew');

  test('a lone task is stopped instead, though it is larger than a member', async () => {
    const cluster = await simulate({ hosts: 4 });
    run(cluster, victim(3, cores(3)), low(1), preferred('web', 4));
    cluster.advance(MINUTE);

    expect(victimNames(cluster)).toEqual(['low']);
  });

  test.for([
    ['tasks', preferred('train', 4, { instances: 3 })],
    ['a gang', train(3)],
  ])('it stops whole, and %s use all its room before anyone else is stopped', async ([, job]) => {
    const cluster = await simulate({ hosts: 4 });
    run(cluster, low(1), victim(3), job);
    starts(cluster, 3);

    expect(victimNames(cluster)).toEqual(['crew', 'crew', 'crew']);
    expect(hostsOf(cluster, 'crew')).toEqual([]);
  });

  test('members on one host free their room together', async () => {
    const cluster = await simulate();
    run(cluster, victim(3, cores(1)), low(1, cores(1)), preferred('train', 3));
    starts(cluster, 1);

    expect(victimNames(cluster)).toEqual(['crew', 'crew', 'crew']);
  });

  test('plan and why show all of it', async () => {
    const cluster = await simulate({ hosts: 3 });
    run(cluster, victim(3));
    const [plan] = planJobs(cluster.state, [specOf(train(2))], () => {}).jobs;
    const victims = plan.placements.flatMap(({ preempts }) => preempts);
    expect([plan.unplaced, victims.map(({ instance }) => instance)]).toEqual(['', [0, 1, 2]]);

    run(cluster, service('web', cores(4, on('host-0'))));
    const [{ suggestions }] = explainJob(cluster.state, cluster.job('web')).groups;
    expect(suggestions.map(({ text }) => text)).toContain(
      'as tier preferred it would preempt 3 tasks on 3 hosts',
    );
  });
});

describe('a gap for a gang', () => {
  const moved = (cluster) => cluster.tasks().filter(({ eviction }) => eviction);
  const web = (instances) => service('web', cores(0.1, { instances }));

  test('is made on as few hosts as it lacks, all at once', async () => {
    const cluster = await simulate({ hosts: 5 });
    run(cluster, web(4), gang('train', 4));
    cluster.until(() => moved(cluster).length > 0, 2 * MINUTE);
    expect([moved(cluster).length, held(cluster).length]).toEqual([3, 4]);

    starts(cluster, 4);
    expect(moved(cluster)).toHaveLength(3);
  });

  test('is made in one rack, by moves to another', async () => {
    const cluster = await simulate({ hosts: inRacks('a', 'a', 'b', 'b', 'b') });
    run(cluster, web(5), gang('train', 3, { gang: { within: 'rack' } }));
    cluster.until(() => cluster.launchCount('train') === 3, 2 * MINUTE);

    expect(new Set(hostsOf(cluster, 'web'))).toEqual(new Set(['host-0', 'host-1']));
  });

  test('is not begun unless every member would fit', async () => {
    const cluster = await simulate({ hosts: 4 });
    run(cluster, web(4), gang('train', 4));
    cluster.advance(HOUR);

    expect([moved(cluster), held(cluster), cluster.launchCount('web')]).toEqual([[], [], 4]);
  });

  test.for([
    [
      'one move fails',
      (cluster) => {
        const [{ id, host }] = cluster.tasks('web', 'STARTING');
        cluster.host(host).end(id, { state: 'TASK_FAILED' });
      },
    ],
    [
      'its one free host is drained',
      (cluster) => drain(cluster, held(cluster).find(({ awaited }) => awaited.length === 0).host),
    ],
  ])('is given up whole when %s', async ([, happen]) => {
    const cluster = await simulate({ hosts: 4 });
    run(cluster, { ...web(3), env: { START_MS: '20000' } }, gang('train', 3));
    cluster.until(() => moved(cluster).length > 0);
    cluster.settle();
    happen(cluster);
    cluster.advance(MINUTE);

    expect([moved(cluster), held(cluster), hostsOf(cluster, 'web').length]).toEqual([[], [], 3]);
  });
});
