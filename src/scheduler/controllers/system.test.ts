import { describe, expect, test } from 'vitest';
import {
  CRASHES,
  drain,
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
import { service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, inRacks, run, stopsIn } from '../../../test/simulation/stories.ts';
import { running } from '../../../test/simulation/telling.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { parseRanges } from '../../model/ranges.ts';
import { restartJob, scaleJob, stopJob } from './changes.ts';

const system = (release, fields = {}) => web(release, { kind: 'system', ...fields });

/** The numbers of the hosts that have it, once the scheduler has had a moment. */
function where(cluster) {
  cluster.advance(SECOND);
  return hostsOf(cluster, 'web').join(' ').replaceAll('host-', '');
}

test('it has one task on every host that suits it, as hosts join, drain, return and go', async () => {
  const hosts = [
    ...inRacks('a', 'b', 'a'),
    { attributes: { rack: ['a'] }, resources: { cpu: 500 } },
  ];
  const cluster = await running(system(1, cores(1, { constraints: { rack: 'a' } })), { hosts });
  expect(where(cluster)).toBe('0 2');
  for (const host of inRacks('b', 'a')) cluster.addHost(host);
  expect(where(cluster)).toBe('0 2 5');
  drain(cluster, 'host-0');
  remove(cluster, 'host-2');
  expect([where(cluster), cluster.tasks('web', 'PENDING')]).toEqual(['5', []]);
  enterMode(cluster, 'host-0', 'SCHEDULED');
  expect([where(cluster), cluster.launchCount('web')]).toEqual(['0 5', 4]);
});

test('it waits for room on a full host, or preempts there', async () => {
  const cluster = await running(service('full', cores(4)), { hosts: 2 });
  run(cluster, system(1));
  expect(cluster.tasks('web').map(({ status }) => status)).toEqual(['RUNNING', 'PENDING']);
  roll(cluster, system(2, { tier: 'preferred' }));
  expect(outcome(cluster)).toBe('ROLLED_FORWARD');
  cluster.advance(MINUTE);
  expect([where(cluster), releases(cluster)]).toEqual(['0 1', '2 2']);
});

test('its task is not given up on while its host is silent', async () => {
  const cluster = await running(system(1), { hosts: 2 });
  cluster.cutOff('host-0');
  cluster.advance(HOUR);
  cluster.reconnect('host-0');
  expect([where(cluster), cluster.launchCount('web')]).toEqual(['0 1', 2]);
});

test('once stopped it leaves new hosts alone, until it is restarted', async () => {
  const cluster = await running(system(1));
  cluster.change('web', stopJob);
  cluster.addHost();
  expect(where(cluster)).toBe('');
  cluster.change('web', restartJob);
  expect(where(cluster)).toBe('0 1');
});

test('it cannot be scaled, stopped in part or made a service', async () => {
  const cluster = await running(system(1));
  const fix = 'change its constraints, or drain the host';
  expect(() => cluster.change('web', scaleJob, 3)).toThrow(fix);
  expect(() => cluster.change('web', stopJob, parseRanges('0'))).toThrow(fix);
  expect(() => cluster.deploy(web(1))).toThrow('cannot become a service job; delete it first');
});

describe('a drain', () => {
  test('takes it last', async () => {
    const cluster = await simulate();
    run(cluster, system(1), service('app', stopsIn(MINUTE)));
    cluster.addHost();
    drain(cluster, 'host-0');
    expect(drainWaits(cluster, 'host-0')).toEqual([
      'a system job goes last, after 1 other task',
      'it is stopping',
    ]);
    cluster.advance(MINUTE);
    expect([where(cluster), modeOf(cluster, 'host-0')]).toEqual(['1', 'DRAINED']);
  });

  test('that is stuck leaves no task waiting for the host, if the one there has died', async () => {
    const cluster = await simulate();
    run(cluster, system(1), service('app'));
    drain(cluster, 'host-0');
    cluster.advance(MINUTE);
    cluster.crashInstance('web', 0);
    expect([where(cluster), releases(cluster)]).toEqual(['', '']);
  });
});

describe('an update', () => {
  test('goes host by host, rolls back, and leaves a host that joins meanwhile until it is over', async () => {
    const cluster = await running(system(1), { hosts: 3 });
    const fewest = watchServing(cluster);
    roll(cluster, system(2, CRASHES));
    expect([outcome(cluster), releases(cluster)]).toEqual(['ROLLED_BACK', '1 1 1']);
    roll(cluster, system(3));
    cluster.addHost();
    expect([outcome(cluster), where(cluster), fewest()]).toEqual(['ROLLED_FORWARD', '0 1 2 3', 2]);
    expect(releases(cluster)).toBe('3 3 3 3');
  });

  test('keeps its pace when a new server has heard from no host yet', async () => {
    const cluster = await running(system(1), { hosts: 4 });
    roll(cluster, system(2, { update: { watch: '0s' }, env: { START_MS: '5000' } }));
    const fewest = watchServing(cluster);
    cluster.until(() => cluster.task('web', 0).status === 'RUNNING');
    const others = [...cluster.hosts.keys()].filter((name) => name !== cluster.task('web', 0).host);
    await cluster.crash();
    for (const name of others) cluster.cutOff(name);
    cluster.advance(20 * SECOND);
    for (const name of others) cluster.reconnect(name);
    expect([outcome(cluster), fewest()]).toEqual(['ROLLED_FORWARD', 3]);
  });

  test('is not held up by a lost host, which catches up when it returns', async () => {
    const cluster = await running(system(1), { hosts: 3 });
    cluster.cutOff('host-1');
    roll(cluster, system(2));
    expect(outcome(cluster)).toBe('ROLLED_FORWARD');
    cluster.reconnect('host-1');
    expect([where(cluster), releases(cluster)]).toEqual(['0 1 2', '2 2 2']);
  });

  test('does not fail because the host that it has reached is drained', async () => {
    const cluster = await running(system(1), { hosts: 2 });
    roll(cluster, system(2));
    drain(cluster, cluster.task('web', 0).host);
    expect(outcome(cluster)).toBe('ROLLED_FORWARD');
    expect([where(cluster), releases(cluster)]).toEqual(['1', '- 2']);
  });

  test('of its constraints leaves the hosts that no longer suit it', async () => {
    const cluster = await running(system(1), { hosts: inRacks('a', 'b', 'a') });
    roll(cluster, system(1, { constraints: { rack: 'a' } }));
    expect([outcome(cluster), where(cluster)]).toEqual(['ROLLED_FORWARD', '0 2']);
  });
});

test('a release that no host could run stops nothing', async () => {
  const cluster = await running(system(1), { hosts: 2 });
  expect(() => cluster.deploy(system(2, { constraints: { rack: 'typo' } }))).toThrow(
    /No host suits/,
  );
  cluster.deploy(system(2, cores(64)));
  cluster.advance(HOUR);
  expect(cluster.state.tables.updates.all().map(({ status }) => status)).toEqual(['ROLLED_BACK']);
  expect([where(cluster), cluster.launchCount('web')]).toEqual(['0 1', 2]);
});

test('a canary of a stopped job leaves no host without it', async () => {
  const cluster = await running(system(1), { hosts: 3 });
  cluster.change('web', stopJob);
  cluster.advance(MINUTE);
  roll(cluster, system(2), '0');

  expect(where(cluster)).toBe('0 1 2');
});
