import { describe, expect, test } from 'vitest';
import file from '../../../test/cases/placement.json' with { type: 'json' };
import { service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, inRacks, on, run, stopsIn } from '../../../test/simulation/stories.ts';
import { SCALE } from '../../model/room.ts';
import { stopJob } from '../controllers/changes.ts';
import { reasonOf, scoreOf } from '../rules/rules.ts';
import { missOf, NearestFit } from './nearest-fit.ts';

function vetoOf({ type, reason, score }) {
  const subject = reason.split(': ')[1]?.toLowerCase();
  const need = Math.ceil((score * SCALE[subject]) / 1000);
  const veto = { code: type, attribute: subject, resource: subject, need, free: 0 };
  expect([reasonOf(veto), scoreOf(veto)]).toEqual([reason, score]);
  return veto;
}

describe('placement.json', () => {
  test.for(file.nearestFit)('$name', ({ steps }) => {
    let nowMs = 0;
    const fit = new NearestFit({ now: () => nowMs });
    const config = { key: 1 };
    const task = (status) => (status === 'INIT' ? undefined : { config, status });
    for (const [i, step] of steps.entries()) {
      nowMs = step.atMs;
      // A full tie goes to the first host by name, which here is the one reported first.
      if (step.report) fit.report(config, missOf(`h${i}`, step.report.map(vetoOf)));
      if (step.transition) fit.onTaskChange(...step.transition.map(task));
      if (step.loaded) fit.onTaskChange(undefined, task(step.loaded));
      if (step.deleted) fit.onTaskChange(task(step.deleted), undefined);
      if (!step.expectReasons) continue;
      const reasons = fit.remembered(config)?.vetoes.map(reasonOf) ?? [];
      expect(new Set(reasons)).toEqual(new Set(step.expectReasons));
    }
  });
});

const reason = (cluster, job) =>
  cluster.state.nearestFit.pendingReason(cluster.state.ledger, cluster.job(job).config);
const memory = (cluster, job) => cluster.state.nearestFit.remembered(cluster.job(job).config);

test('each group has its own reasons, from its failed pass', async () => {
  const cluster = await simulate();
  run(
    cluster,
    service('big', { resources: { cpu: 5, ram: '9GiB' } }),
    service('picky', { constraints: { zone: 'east' } }),
  );

  expect(memory(cluster, 'big').host).toBe('host-0');
  expect(reason(cluster, 'big')).toBe('Insufficient: CPU,Insufficient: RAM');
  expect(reason(cluster, 'picky')).toBe('Constraint not satisfied: zone');
  expect(cluster.observed('vetoes')[0].codes).toEqual(new Map([['INSUFFICIENT_RESOURCES', 2]]));
});

test('the scheduler forgets a group when its task is placed or deleted', async () => {
  const cluster = await simulate();
  run(cluster, service('placed', cores(5)), service('deleted', cores(9)));
  expect([memory(cluster, 'placed'), memory(cluster, 'deleted')]).not.toContain(undefined);

  cluster.addHost({ resources: { cpu: 5000 } });
  cluster.change('deleted', stopJob);
  cluster.settle();

  expect([memory(cluster, 'placed'), memory(cluster, 'deleted')]).toEqual([undefined, undefined]);
});

test('P3: the reason follows hosts as they join, fill and leave', async () => {
  const cluster = await simulate();
  run(
    cluster,
    service('web', { resources: { cpu: 1, ram: '9GiB' }, constraints: { host: '!host-0' } }),
  );
  expect(reason(cluster, 'web')).toBe('Constraint not satisfied: host');

  cluster.addHost();
  cluster.settle();
  expect(reason(cluster, 'web')).toBe('Insufficient: RAM');

  run(cluster, service('filler', cores(4, on('host-1'))));
  expect(reason(cluster, 'web')).toBe('Insufficient: CPU,Insufficient: RAM');

  cluster.cutOff('host-1');
  cluster.settle();
  expect(reason(cluster, 'web')).toBe('Constraint not satisfied: host');
});

test('P3: the reason follows a limit that eases, though no host could ever hold the task', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'a') });
  const wanted = { resources: { cpu: 2, gpu: 1 }, constraints: { rack: 'limit:1' }, instances: 2 };
  run(cluster, service('web', cores(3, stopsIn(1000))), service('next', cores(3, on('host-0'))));
  cluster.deployAtOnce(service('web', wanted));
  cluster.settle();
  expect(reason(cluster, 'web')).toBe('Limit not satisfied: rack');
  cluster.advance(2000);
  expect(reason(cluster, 'web')).toBe('Insufficient: GPU');
});

test('P4: there is a reason with no hosts, after the memory expires, and after a restart', async () => {
  const cluster = await simulate({ hosts: 0 });
  run(cluster, service('web', cores(5)));
  expect(reason(cluster, 'web')).toBe('No host is connected');

  cluster.addHost();
  cluster.settle();
  expect(reason(cluster, 'web')).toBe('Insufficient: CPU');
  cluster.advance(600_000);
  expect(memory(cluster, 'web')).toBeUndefined();
  expect(reason(cluster, 'web')).toBe('Insufficient: CPU');

  await cluster.crash();
  cluster.settle();
  expect(reason(cluster, 'web')).toBe('Insufficient: CPU');
});

test.for([
  ['both score 0', { ram: '8200MiB' }, [{ ram: 8180 }, { ram: 8199 }]],
  ['both are capped', { cpu: 200 }, [{ cpu: 4000 }, { cpu: 100_000 }]],
])('P5: the exact shortfall decides when %s', async ([, resources, sizes]) => {
  const cluster = await simulate({ hosts: sizes.map((size) => ({ resources: size })) });
  run(cluster, service('web', { resources }));
  expect(memory(cluster, 'web').host).toBe('host-1');
});
