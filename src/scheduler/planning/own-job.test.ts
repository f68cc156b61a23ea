/** Preemption under a limit, and within one job. */
import { expect, test } from 'vitest';
import { roll, web } from '../../../test/simulation/changing.ts';
import { service, simulate } from '../../../test/simulation/cluster.ts';
import {
  cores,
  hostsOf,
  inRacks,
  preferred,
  run,
  stopsIn,
  victimNames,
  victimsIn,
} from '../../../test/simulation/stories.ts';
import { MINUTE, SECOND } from '../../model/clock.ts';
import { explainJob } from '../explain/why.ts';

const ONE_PER_RACK = { constraints: { rack: 'limit:1' }, ...stopsIn(5000) };
const statuses = (cluster, count) =>
  Array.from({ length: count }, (_, i) => cluster.task('web', i).status);

test('the only rack that its limit leaves is freed of another job', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'a', 'b') });
  run(cluster, service('low', cores(4, { constraints: { rack: 'b' } })));
  run(cluster, preferred('web', 1, { instances: 2, ...ONE_PER_RACK }));
  cluster.advance(MINUTE);

  expect([hostsOf(cluster, 'web'), victimNames(cluster)]).toEqual([['host-0', 'host-2'], ['low']]);
});

test.for([
  ['priority', { priority: 1 }],
  ['tier', { tier: 'preferred' }],
])('an instance of a higher %s takes the place of one of its own job', async ([, higher]) => {
  const cluster = await simulate({ hosts: inRacks('a', 'b') });
  run(cluster, web(1, { instances: 2, ...ONE_PER_RACK }));
  roll(cluster, web(2, { instances: 3, ...ONE_PER_RACK, ...higher }), '2');
  const [{ summary }] = explainJob(cluster.state, cluster.job('web')).groups;
  cluster.advance(30 * MINUTE);

  expect(summary).toBe('Preemption will make room.');
  expect([cluster.tasks('web', 'RUNNING').length, cluster.task('web', 2).status]).toEqual([
    2,
    'RUNNING',
  ]);
  expect(victimsIn(cluster)).toHaveLength(1);
});

test('the place may be on another host of the rack, and is held until its task has gone', async () => {
  const [small, large] = inRacks('a', 'a');
  const cluster = await simulate({ hosts: [{ ...small, resources: { cpu: 1000 } }] });
  run(cluster, web(1, cores(1, ONE_PER_RACK)));
  cluster.addHost(large);
  roll(cluster, web(2, cores(4, { instances: 2, priority: 1, ...ONE_PER_RACK })), '1');
  cluster.advance(12 * SECOND);
  expect(statuses(cluster, 2)).toEqual(['PREEMPTING', 'PENDING']);
  expect(cluster.state.tables.holds.all()).toMatchObject([{ host: 'host-1', awaited: [] }]);

  cluster.advance(5 * SECOND);
  expect([statuses(cluster, 2), hostsOf(cluster, 'web')]).toEqual([
    ['PENDING', 'RUNNING'],
    ['host-1'],
  ]);
});

test('two that want one place stop one task', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'a', 'a') });
  run(cluster, web(1, ONE_PER_RACK));
  roll(cluster, web(2, { instances: 3, priority: 1, ...ONE_PER_RACK }), '1-2');
  cluster.advance(5 * MINUTE);

  expect([statuses(cluster, 3), victimsIn(cluster).length]).toEqual([
    ['PENDING', 'RUNNING', 'PENDING'],
    1,
  ]);
});

test('X7: it takes resources from its own job too', async () => {
  const cluster = await simulate();
  run(cluster, web(1, cores(4)));
  roll(cluster, web(1, cores(4, { instances: 2, priority: 1 })), '1');
  cluster.advance(5 * MINUTE);

  expect(statuses(cluster, 2)).toEqual(['PENDING', 'RUNNING']);
});

test('instances that an update has yet to reach are left to it', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'b') });
  const update = { batchSize: 1, watch: '1h', surge: true };
  run(cluster, web(1, { instances: 2, ...ONE_PER_RACK }));
  roll(cluster, web(2, { instances: 3, priority: 1, update, ...ONE_PER_RACK }));
  cluster.advance(5 * MINUTE);

  expect([cluster.tasks('web', 'PENDING').length, victimsIn(cluster)]).toEqual([1, []]);
});

test('not even a higher tier takes its own job below its SLA', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'b') });
  const job = { sla: { percentage: 95 }, ...ONE_PER_RACK };
  run(cluster, web(1, { instances: 2, ...job }));
  roll(cluster, web(2, { instances: 3, tier: 'preferred', ...job }), '2');
  cluster.advance(5 * MINUTE);

  expect([cluster.task('web', 2).status, victimsIn(cluster)]).toEqual(['PENDING', []]);
});
