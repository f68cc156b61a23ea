import { expect, test } from 'vitest';
import { batch, service } from '../../../test/simulation/cluster.ts';
import { metered } from '../../../test/simulation/metered.ts';
import { MINUTE, SECOND } from '../../model/clock.ts';
import { scaleJob } from '../../scheduler/controllers/changes.ts';
import { Distribution } from './distribution.ts';
import { UptimeReplay } from './uptime.ts';

const production = (fields = {}) => service('web', { tier: 'preferred', ...fields });

test('percentiles interpolate between sorted values', () => {
  const uptimes = new Distribution();
  expect(uptimes.percentiles([50])).toEqual([]);
  for (const seconds of [30, 10, 20]) uptimes.add(seconds);
  expect(uptimes.percentiles([0, 10, 50, 100])).toEqual([10, 12, 20, 30]);
});

// One instance, with an event every 10 ms from time 0. A bar ends a task.
test.each([
  ['PENDING ASSIGNED STARTING RUNNING', { up: 70 }],
  ['RUNNING LOST | PENDING ASSIGNED STARTING RUNNING', { up: 60, down: 40 }],
  ['RUNNING PREEMPTING KILLED | PENDING RUNNING', { up: 70, down: 30 }],
  ['RUNNING DRAINING KILLED | PENDING', { up: 10, down: 90 }],
  ['RUNNING KILLED | PENDING RUNNING', { up: 80, down: 20 }],
  ['RUNNING KILLING KILLED | PENDING RUNNING', { up: 70 }],
  ['RUNNING RESTARTING KILLED | PENDING RUNNING', { up: 70 }],
  ['RUNNING FAILED | THROTTLED PENDING RUNNING', { up: 70 }],
  ['RUNNING FINISHED | PENDING RUNNING', { up: 80 }],
  ['RUNNING LOST | THROTTLED PENDING RUNNING', { up: 70, down: 10 }],
  ['RUNNING PARTITIONED RUNNING', { up: 90, unreachable: 10 }],
])('in 100 ms, %s gives %o', (story, times) => {
  const availability = new UptimeReplay({ fromMs: 0, toMs: 100 });
  const tasks = story.split(' | ');
  let atMs = -10;
  for (const [i, statuses] of tasks.entries()) {
    let event;
    for (const status of statuses.split(' '))
      event = { status, atMs: (atMs += 10), previous: event };
    availability.add({ instance: 0, event }, i === tasks.length - 1);
  }
  expect(availability.times).toEqual({ up: 0, down: 0, unreachable: 0, ...times });
});

test("a job's uptime is what that percentage of its tasks have reached", async () => {
  const cluster = await metered();
  cluster.advance(29.5 * SECOND);
  const { name } = cluster.deploy(production());
  for (const instances of [2, 3]) {
    cluster.advance(10 * SECOND);
    cluster.change('web', scaleJob, instances);
  }
  cluster.advance(11 * SECOND);

  expect(await cluster.vars(/job_uptime/)).toEqual({
    [`sla_${name}_job_uptime_50.00_sec`]: 20,
    [`sla_${name}_job_uptime_75.00_sec`]: 15,
    [`sla_${name}_job_uptime_90.00_sec`]: 12,
    [`sla_${name}_job_uptime_95.00_sec`]: 11,
    [`sla_${name}_job_uptime_99.00_sec`]: 10.2,
  });
});

test('medians are by job, cluster and size, and absent in a quiet minute', async () => {
  const cluster = await metered({ hosts: 0 });
  const resources = { cpu: 1, ram: '1025MiB', disk: '65GiB' };
  const { name } = cluster.deploy(production({ resources, env: { START_MS: '5000' } }));
  cluster.advance(10 * SECOND);
  cluster.addHost();
  cluster.advance(MINUTE);

  const about = (ms) => expect.closeTo(ms, -2);
  expect(await cluster.vars(/_mtt._ms/)).toEqual(
    Object.fromEntries(
      [name, 'cluster', 'cpu_small', 'ram_medium', 'disk_xxlarge'].flatMap((scope) => [
        [`sla_${scope}_mtta_ms`, about(10_000)],
        [`sla_${scope}_mtts_ms`, about(10_000)],
        [`sla_${scope}_mttr_ms`, about(15_000)],
      ]),
    ),
  );
  expect(Object.keys(await cluster.scrape(/median_wait/))).toHaveLength(15);

  cluster.advance(MINUTE);
  expect(await cluster.vars(/_mtt._ms/)).toEqual({});
  expect(await cluster.scrape(/median_wait/)).toEqual({});
});

test('platform uptime counts the time until a lost task is replaced', async () => {
  const cluster = await metered({ settings: { flappingThresholdMs: 0 } });
  const { name } = cluster.deploy(production({ instances: 2, env: { START_MS: '12000' } }));
  cluster.advance(70 * SECOND);
  cluster.host('host-0').end(cluster.task('web', 0).id, { state: 'TASK_LOST' });
  cluster.advance(MINUTE);

  expect(await cluster.vars(/platform_uptime/)).toEqual({
    [`sla_${name}_platform_uptime_percent`]: expect.closeTo(90, 1),
    sla_cluster_platform_uptime_percent: expect.closeTo(90, 1),
  });
  expect(cluster.metrics.tracked().filter((each) => each.includes('platform'))).toEqual([]);
});

test.each([false, true])('only services count; with slaNonProduction %s', async (isOn) => {
  const cluster = await metered({ metrics: { slaNonProduction: isOn } });
  cluster.deploy(batch('report', { tier: 'preferred', command: 'sleep 1000' }));
  const { name } = cluster.deploy(service('cheap'));
  cluster.advance(MINUTE);

  expect(Object.keys(await cluster.vars(/platform_uptime/))).toEqual(
    (isOn ? ['cluster', name] : []).map((scope) => `sla_${scope}_platform_uptime_percent_nonprod`),
  );
});
