import { expect, test } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, preferred, run } from '../../../test/simulation/stories.ts';
import { MINUTE } from '../../model/clock.ts';
import { stopJob } from '../controllers/changes.ts';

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

test('a queue that is moving gathers nothing', async () => {
  const cluster = await churning();
  const seen = [];
  cluster.state.tables.holds.watch('applied', (_, after) => seen.push(after?.host));
  cluster.advance(5 * MINUTE);
  expect(seen).toEqual([]);
});

test('nothing is gathered behind services, which never end', async () => {
  const cluster = await simulate();
  run(cluster, service('web', cores(1)), service('big', cores(4)));
  cluster.advance(5 * MINUTE);
  run(cluster, service('small', cores(1)));
  expect(held(cluster)).toEqual([]);
  expect(hostsOf(cluster, 'small')).toEqual(['host-0']);
});

async function gatheringOnOneHost() {
  const cluster = await simulate();
  run(cluster, batch('long', cores(1, { command: 'sleep 3600' })), service('big', cores(4)));
  cluster.until(() => held(cluster).length === 1);
  run(cluster, service('small', cores(1)));
  expect(hostsOf(cluster, 'small')).toEqual([]);
  return cluster;
}

test('gathered room yields to a higher tier, and is let go once it cannot be enough', async () => {
  const cluster = await gatheringOnOneHost();
  run(cluster, preferred('urgent', 1));
  expect(hostsOf(cluster, 'urgent')).toEqual(['host-0']);
  cluster.until(() => cluster.launchCount('small') === 1, MINUTE);
});

test('gathered room outlasts a restart, and is let go when its task is stopped', async () => {
  const cluster = await gatheringOnOneHost();
  await cluster.crash();
  cluster.advance(1000);
  expect(hostsOf(cluster, 'small')).toEqual([]);

  cluster.change('big', stopJob);
  cluster.settle();
  expect(hostsOf(cluster, 'small')).toEqual(['host-0']);
});
