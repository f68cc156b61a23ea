import { expect, test } from 'vitest';
import {
  drain,
  enterMode,
  modeOf,
  outcome,
  remove,
  roll,
  updateWaits,
  web,
} from '../../../test/simulation/changing.ts';
import { service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, inRacks, on, run, victimNames } from '../../../test/simulation/stories.ts';
import { running } from '../../../test/simulation/telling.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { restartJob, stopJob } from '../controllers/changes.ts';

const sticky = (release, fields = {}) => web(release, cores(3, { sticky: true, ...fields }));

/** It lives on host-0, and host-1 is empty. */
async function atHome(fields, options) {
  const cluster = await running(sticky(1, fields), options);
  cluster.addHost({ resources: { cpu: 8000 } });
  cluster.settle();
  return cluster;
}

/** Stops it, lets another job have its room, and starts it again. */
function displace(cluster, squatter) {
  cluster.change('web', stopJob);
  cluster.settle();
  run(cluster, service('squatter', { ...on('host-0'), ...squatter }));
  cluster.change('web', restartJob);
  cluster.settle();
}

test('a sticky instance waits for its host, even when every trace of its tasks has gone', async () => {
  const cluster = await atHome({}, { settings: { historyMaxTasks: 0 } });
  displace(cluster, cores(4));
  await cluster.crash();
  cluster.advance(DAY);
  expect(cluster.task('web').status).toBe('PENDING');
  run(cluster, service('rival', cores(3, on('host-0'))));
  cluster.change('squatter', stopJob);
  cluster.settle();
  expect([hostsOf(cluster, 'web'), hostsOf(cluster, 'rival')]).toEqual([['host-0'], []]);
});

test('it preempts on its host after the usual delay, although another is empty', async () => {
  const cluster = await atHome({ tier: 'preferred' });
  displace(cluster, cores(4));
  const tookMs = cluster.until(() => cluster.task('web').status === 'RUNNING');
  expect(tookMs / SECOND).toBeCloseTo(10, 0);
  expect([hostsOf(cluster, 'web'), victimNames(cluster)]).toEqual([['host-0'], ['squatter']]);
});

test('it preempts once time has given the victim’s SLA something to spare', async () => {
  const cluster = await atHome({ priority: 1 });
  cluster.change('web', stopJob);
  const lesser = (instances) =>
    service('lesser', cores(2, { instances, sla: { percentage: 50, for: '5m' } }));
  enterMode(cluster, 'host-1', 'SCHEDULED');
  run(cluster, service('pad', cores(1, on('host-0'))), lesser(1));
  cluster.advance(HOUR);
  run(cluster, lesser(2));
  expect(hostsOf(cluster, 'lesser')).toEqual(['host-0', 'host-1']);
  cluster.change('pad', stopJob);
  cluster.change('web', restartJob);
  cluster.settle();
  const tookMs = cluster.until(() => cluster.task('web').status === 'RUNNING');
  expect(tookMs / MINUTE).toBeCloseTo(5, 1);
});

test('it goes home when a limit eases, although nothing there has changed', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'a') });
  run(cluster, sticky(1, { instances: 2 }));
  cluster.change('web', stopJob);
  run(cluster, sticky(1, { instances: 2, constraints: { rack: 'limit:1' } }));
  expect(cluster.runningInstances('web')).toEqual([0]);
  cluster.change('web', stopJob, [{ first: 0, last: 0 }]);
  cluster.settle();
  expect(cluster.runningInstances('web')).toEqual([1]);
});

test('a drain stops it, and it returns when the host is activated', async () => {
  const cluster = await atHome();
  drain(cluster, 'host-0');
  cluster.advance(DAY);
  expect([modeOf(cluster, 'host-0'), hostsOf(cluster, 'web')]).toEqual(['DRAINED', []]);
  enterMode(cluster, 'host-0', 'NONE');
  expect(hostsOf(cluster, 'web')).toEqual(['host-0']);
});

test.for([
  ['running', () => {}],
  ['waiting', (cluster) => drain(cluster, 'host-0')],
])('only removing its silent host frees one that is %s', async ([, prepare]) => {
  const cluster = await atHome();
  prepare(cluster);
  cluster.cutOff('host-0');
  cluster.advance(DAY);
  expect(cluster.launchCount('web')).toBe(1);
  remove(cluster, 'host-0');
  expect(hostsOf(cluster, 'web')).toEqual(['host-1']);
  expect(cluster.state.tables.homes.all()).toMatchObject([{ instance: 0, host: 'host-1' }]);
});

test('an update does not stop it for a successor that fits only elsewhere', async () => {
  const cluster = await atHome();
  roll(cluster, sticky(2, cores(6)));
  expect(updateWaits(cluster)).toEqual([
    'its successor would have nowhere to go (it keeps to host-0)',
  ]);
  expect([outcome(cluster), cluster.launchCount('web')]).toEqual(['ROLLED_BACK', 1]);
});

test('a host that never started it is not its home', async () => {
  const cluster = await simulate();
  cluster.host('host-0').ignores = ({ type }) => type === 'launch';
  run(cluster, sticky(1));
  cluster.addHost();
  drain(cluster, 'host-0');
  expect(hostsOf(cluster, 'web')).toEqual(['host-1']);
});
