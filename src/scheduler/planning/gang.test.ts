import { expect, test } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, run } from '../../../test/simulation/stories.ts';
import { HOUR, MINUTE } from '../../model/clock.ts';
import { scaleJob, stopJob } from '../controllers/changes.ts';
import { explainJob } from '../explain/why.ts';

const gang = (name, instances, more = {}) =>
  batch(name, cores(4, { gang: true, instances, command: 'sleep 60', ...more }));
const inRacks = (...racks) => racks.map((rack) => ({ attributes: { rack: [rack] } }));
const why = (cluster, name) => explainJob(cluster.state, cluster.job(name)).groups[0];

test('of two gangs that each want every host, one gets all and then the other', async () => {
  const cluster = await simulate({ hosts: 4 });
  cluster.deploy(gang('a', 4));
  cluster.deploy(gang('b', 4, { role: 'ml' }));
  cluster.settle();
  expect([hostsOf(cluster, 'a').length, hostsOf(cluster, 'b').length]).toEqual([4, 0]);

  expect(cluster.until(() => cluster.launchCount('b') === 4)).toBeLessThan(1.1 * MINUTE);
});

test('it starts when the last of its room comes, however the room came', async () => {
  const cluster = await simulate({ hosts: 3 });
  for (const name of ['a', 'b', 'c']) run(cluster, service(name, cores(4)));
  run(cluster, gang('train', 4));
  for (const name of ['a', 'b', 'c']) {
    cluster.change(name, stopJob);
    cluster.advance(MINUTE);
  }
  expect(hostsOf(cluster, 'train')).toEqual([]);

  cluster.addHost();
  cluster.settle();
  expect(hostsOf(cluster, 'train')).toHaveLength(4);
});

test('one that is scaled down to what is free starts', async () => {
  const cluster = await simulate({ hosts: 3 });
  run(cluster, gang('train', 4));
  cluster.change('train', scaleJob, 3);
  cluster.settle();
  expect(hostsOf(cluster, 'train')).toHaveLength(3);
});

test('within a rack, it takes the fullest that will do', async () => {
  const cluster = await simulate({ hosts: [...inRacks('a', 'b', 'b', 'b', 'c', 'c'), {}] });
  run(cluster, gang('pair', 2, { gang: { within: 'rack' } }));
  expect(hostsOf(cluster, 'pair').sort()).toEqual(['host-4', 'host-5']);
});

test('it holds the rack that will be free first, and keeps to its limits there', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'a', 'b', 'b') });
  const busy = (name, host, timeLimit) =>
    batch(name, cores(4, { command: 'sleep 500', timeLimit, constraints: { host } }));
  run(cluster, busy('slow', 'host-0', '2h'), busy('quick', 'host-2', '10m'));
  run(
    cluster,
    gang('pair', 2, { ...cores(1), gang: { within: 'rack' }, constraints: { host: 'limit:1' } }),
  );

  expect(
    cluster.state.tables.holds
      .all()
      .map(({ host }) => host)
      .sort(),
  ).toEqual(['host-2', 'host-3']);
  cluster.until(() => cluster.launchCount('pair') === 2, 10 * MINUTE);
});

test('members share hosts and GPUs', async () => {
  const cluster = await simulate({ hosts: [{ resources: { gpu: 2000 } }] });
  run(
    cluster,
    gang('halves', 4, { resources: { gpu: 0.5 } }),
    gang('more', 2, { resources: { gpu: 1 } }),
  );
  expect(
    cluster
      .tasks('halves')
      .flatMap(({ gpus }) => gpus)
      .sort((a, b) => a - b),
  ).toEqual([0, 0, 1, 1]);
  cluster.until(() => cluster.launchCount('more') === 2, 2 * MINUTE);
});

test('one that will run for hours holds room only after a while, and says so', async () => {
  const cluster = await simulate({ hosts: 2 });
  run(cluster, batch('first', cores(4, { command: 'sleep 80000', timeLimit: '1d' })));
  run(cluster, gang('long', 2, { timeLimit: '6h' }));
  const entry = () => explainJob(cluster.state, cluster.job('long')).queue;
  expect(entry()).toMatchObject({
    startsBy: null,
    reason: expect.stringMatching(/long gang.* up to (2h|1h59m)/),
  });

  cluster.advance(2 * HOUR);
  expect(entry()).toMatchObject({ holdCount: 2, startsBy: expect.any(String) });
});

test('why speaks of the whole gang', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'a', 'b', 'b') });
  run(cluster, service('web', cores(3.5, { instances: 2, sticky: true })));
  run(cluster, gang('three', 3), gang('five', 5), gang('near', 3, { gang: { within: 'rack' } }));
  run(cluster, gang('pair', 2, { gang: { within: 'rack' } }));

  expect(why(cluster, 'three')).toMatchObject({
    verdict: 'not-now',
    summary: 'Its 3 instances start together, and there is room for only 2 now.',
    reasons: ['No room for the whole gang', 'Insufficient: CPU'],
  });
  expect(why(cluster, 'five')).toMatchObject({
    verdict: 'never',
    summary: expect.stringContaining('at most 4 would fit even if'),
  });
  expect(why(cluster, 'near').summary).toContain('at most 2 would fit on any one rack');
  expect(why(cluster, 'pair').suggestions.map(({ text }) => text)).toContain(
    'without gang.within rack both fit',
  );
});
