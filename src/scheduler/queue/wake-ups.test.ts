/** Nothing polls, so each change that can unblock a request must wake it. One test for each. */
import { expect, test } from 'vitest';
import {
  drain,
  drainWaits,
  enterMode,
  modeOf,
  roll,
  web,
} from '../../../test/simulation/changing.ts';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import {
  cores,
  inRacks,
  on,
  preferred,
  run,
  stopsIn,
  victimsIn,
} from '../../../test/simulation/stories.ts';
import { report, running } from '../../../test/simulation/telling.ts';
import { MINUTE, SECOND } from '../../model/clock.ts';
import { NO_RESOURCES } from '../../model/resources.ts';
import { scaleJob, stopJob } from '../controllers/changes.ts';

const instance = (n) => [{ first: n, last: n }];
const onePerRack = { constraints: { rack: 'limit:1' } };
const forever = { command: 'serve' };

function expectWoken(cluster, job, change, withinMs = 0) {
  expect(cluster.tasks(job, 'PENDING')).toHaveLength(1);
  change();
  cluster.settle();
  cluster.advance(withinMs);
  expect(cluster.tasks(job, 'PENDING')).toEqual([]);
}

const withhold = (cluster, resources) =>
  cluster.scheduler.listener.withhold('host-0', { resources, revocableCpu: 0, ports: [] });

function describeAgain(cluster, host, facts) {
  Object.assign(cluster.host(host).facts, facts);
  const { tables, ledger } = cluster.state;
  const row = ledger.host(host).host;
  const attributes = { ...row.attributes, ...facts.attributes };
  cluster.write(() => tables.hosts.put({ ...row, ...facts, attributes }));
}

test('a task ends', async () => {
  const cluster = await running(service('old', cores(4)));
  run(cluster, service('new'));
  expectWoken(cluster, 'new', () => cluster.change('old', stopJob));
});

test('a host connects', async () => {
  const cluster = await simulate();
  cluster.cutOff('host-0');
  run(cluster, service('new'));
  expectWoken(cluster, 'new', () => cluster.reconnect('host-0'));
});

test('a host changes, for a request that no host could ever have held', async () => {
  const cluster = await simulate();
  drain(cluster, 'host-0');
  run(cluster, service('new'));
  expectWoken(cluster, 'new', () => enterMode(cluster, 'host-0', 'NONE'));
});

test('a sibling leaves another host of the rack', async () => {
  const hosts = [{ resources: { cpu: 1000 }, attributes: { rack: ['a'] } }, ...inRacks('a')];
  const cluster = await simulate({ hosts });
  run(cluster, web(1, cores(1, { instances: 2, ...onePerRack })));
  // So that the host which it leaves is of no use.
  describeAgain(cluster, cluster.task('web', 0).host, { closed: 'it is cordoned' });
  cluster.settle();
  expectWoken(cluster, 'web', () => cluster.change('web', stopJob, instance(0)));
});

test("a sibling's host moves to another rack", async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'a') });
  run(cluster, web(1, cores(4, { instances: 2, ...onePerRack })));
  const move = () => describeAgain(cluster, 'host-0', { attributes: { rack: ['b'] } });
  expectWoken(cluster, 'web', move);
});

test('a hold is released', async () => {
  const cluster = await running(service('old', cores(4)));
  cluster.crashInstance('old', 0);
  run(cluster, service('new'));
  expectWoken(cluster, 'new', () => cluster.change('old', stopJob));
});

test('a stray is confirmed gone', async () => {
  const cluster = await running(service('old', cores(4)));
  const task = cluster.task('old');
  cluster.change('old', stopJob);
  cluster.settle();
  cluster.state.ledger.holdStray(task);
  run(cluster, service('new'));
  expectWoken(cluster, 'new', () => report(cluster, [{ taskId: task.id, state: 'TASK_KILLED' }]));
});

test("the engine's other users give room back", async () => {
  const cluster = await simulate();
  withhold(cluster, { ...NO_RESOURCES, cpu: 4000 });
  run(cluster, service('new'));
  expectWoken(cluster, 'new', () => withhold(cluster, NO_RESOURCES));
});

test('the driver secures a host', async () => {
  const cluster = await simulate();
  cluster.network.secure = () => false;
  run(cluster, service('new'));
  expectWoken(cluster, 'new', () => {
    cluster.network.secure = () => true;
    cluster.scheduler.listener.secured('host-0');
  });
});

test('a victim comes back within reach', async () => {
  const cluster = await running(service('old', cores(4, { partition: { reschedule: false } })));
  const says = (state) => report(cluster, [{ taskId: cluster.task('old').id, state }]);
  says('TASK_UNREACHABLE');
  run(cluster, preferred('new', 1));
  cluster.advance(12 * SECOND);
  expectWoken(cluster, 'new', () => says('TASK_RUNNING'), 2 * SECOND);
});

/** Instance 0 fills a closed host of rack a, and instance 1 waits while `job` fills the other. */
async function behindALimit(ours, job) {
  const cluster = await simulate({ hosts: inRacks('a', 'a') });
  run(cluster, { ...job, ...on('host-1') }, { ...ours, instances: 2, ...onePerRack });
  describeAgain(cluster, 'host-0', { closed: 'it is cordoned' });
  cluster.advance(5 * MINUTE);
  return cluster;
}

test('a limit eases, so that it may preempt on a host that has not changed', async () => {
  const cluster = await behindALimit(preferred('web', 4), service('old', cores(4)));
  expectWoken(cluster, 'web', () => cluster.change('web', stopJob, instance(0)), 2 * SECOND);
});

test('a limit eases, so that it may gather on a host that has not changed', async () => {
  const cluster = await behindALimit(web(1, cores(4)), batch('old', cores(1, forever)));
  cluster.change('web', stopJob, instance(0));
  cluster.advance(MINUTE);

  expect(cluster.state.tables.holds.all()).toMatchObject([{ kind: 'backfill', host: 'host-1' }]);
});

test("a task that cannot move says nothing about a sibling's chances under a limit", async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'b') });
  run(cluster, web(1, cores(1, { instances: 2, ...onePerRack })));
  cluster.addHost(inRacks('b')[0]);
  cluster.settle();
  const { ledger } = cluster.state;
  // Both at once, so that no change comes between the two looks.
  cluster.write((state) => {
    for (const name of ['host-0', 'host-1'])
      state.tables.hosts.put({
        ...ledger.host(name).host,
        mode: 'DRAINING',
        drain: { sinceMs: 0 },
      });
  });
  cluster.advance(MINUTE);

  expect([modeOf(cluster, 'host-0'), modeOf(cluster, 'host-1')]).toEqual(['DRAINING', 'DRAINED']);
});

test('a drain that waits for room goes on when there is some', async () => {
  const cluster = await running(web(1, { atMostOne: true }));
  drain(cluster, 'host-0');
  expect(drainWaits(cluster, 'host-0')[0]).toMatch(/nowhere to go/);
  cluster.addHost();
  cluster.advance(2 * SECOND);

  expect(modeOf(cluster, 'host-0')).toBe('DRAINED');
});

test('a service becomes healthy, and so can move aside for a system job', async () => {
  const cluster = await running(web(1, cores(2, { instances: 2, env: { START_MS: '60000' } })));
  cluster.addHost();
  run(cluster, service('agent', cores(1, { kind: 'system' })));
  cluster.advance(30 * SECOND);
  expectWoken(cluster, 'agent', () => {}, 3 * MINUTE);
});

test('a host joins, to which a service can move aside for a system job', async () => {
  const cluster = await running(web(1, cores(2, { instances: 2 })));
  run(cluster, service('agent', cores(1, { kind: 'system', ...on('host-0') })));
  cluster.advance(MINUTE);
  expectWoken(cluster, 'agent', () => cluster.addHost(), MINUTE);
});

test('an update ends, so that its tasks can move aside for a system job', async () => {
  const release = (n) => web(n, cores(2, { instances: 2, update: { batchSize: 2, watch: '1m' } }));
  const cluster = await running(release(1));
  roll(cluster, release(2));
  cluster.addHost();
  run(cluster, service('agent', cores(1, { kind: 'system', ...on('host-0') })));
  cluster.advance(30 * SECOND);
  expectWoken(cluster, 'agent', () => {}, MINUTE);
});

test('a request that is already preempting gets another task', async () => {
  const cluster = await running(service('old', cores(1, { instances: 4, ...stopsIn(MINUTE) })));
  run(cluster, preferred('new', 1));
  cluster.advance(15 * SECOND);
  cluster.change('new', scaleJob, 2);
  cluster.advance(15 * SECOND);

  expect(victimsIn(cluster)).toHaveLength(2);
});

test('a hold is made on room that is free already, but that the driver had not secured', async () => {
  const cluster = await running(service('old'));
  cluster.network.secure = () => false;
  run(cluster, preferred('new', 1));
  expectWoken(cluster, 'new', () => {}, 11 * SECOND);
});

test("the engine's other users give back room that a preemption holds", async () => {
  const cluster = await running(service('old', cores(4, stopsIn(5 * SECOND))));
  run(cluster, preferred('new', 4));
  cluster.advance(11 * SECOND);
  withhold(cluster, { ...NO_RESOURCES, cpu: 1000 });
  cluster.advance(10 * SECOND);
  expectWoken(cluster, 'new', () => withhold(cluster, NO_RESOURCES));
});
