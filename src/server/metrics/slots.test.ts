import { expect, test } from 'vitest';
import slots from '../../../test/cases/slots.json' with { type: 'json' };
import { batch, service } from '../../../test/simulation/cluster.ts';
import { metered } from '../../../test/simulation/metered.ts';
import { MINUTE } from '../../model/clock.ts';

const hostOf = ({ cpu = 0, ram = 0, disk = 0, gpu = 0, revocableCpu = 0, attributes = {} }) => ({
  resources: { cpu: Math.round(cpu * 1000), ram, disk, gpu: gpu * 1000 },
  revocableCpu: revocableCpu * 1000,
  attributes,
});

async function offering(offers, options = {}) {
  const cluster = await metered({ hosts: offers.map(hostOf), ...options });
  cluster.write(({ tables }) => {
    for (const [i, host] of tables.hosts.all().entries()) {
      tables.hosts.put({ ...host, mode: offers[i].mode ?? 'NONE' });
    }
  });
  cluster.advance(MINUTE);
  return cluster;
}

const ROOMY = { cpu: 4, ram: 4096, disk: 100_000 };

test.each(slots.cases)('slots.json: $name', async ({ offers, expect: counts }) => {
  const cluster = await offering(offers);
  expect(await cluster.vars(/^empty_slots_/)).toEqual(
    Object.fromEntries(slots.names.map((name) => [name, counts[name] ?? 0])),
  );
});

test('a host with nothing left, or one that is not connected, has no slots', async () => {
  const cluster = await offering([ROOMY, ROOMY]);
  cluster.cutOff('host-1');
  cluster.deploy(service('web', { resources: { cpu: 4, ram: '4GiB', disk: '100000MiB' } }));
  cluster.advance(MINUTE);

  expect(Object.values(await cluster.vars(/^empty_slots_/))).toEqual(Array(16).fill(0));
});

test('a revocable task takes from the revocable CPU alone', async () => {
  const cluster = await offering([{ ...ROOMY, ram: 16_384, revocableCpu: 3 }]);
  cluster.deploy(service('scavenger', { tier: 'revocable', resources: { cpu: 2 } }));
  cluster.advance(MINUTE);

  expect(await cluster.vars(/^empty_slots_(revocable_)?small/)).toEqual({
    empty_slots_small: 4,
    empty_slots_revocable_small: 1,
  });
});

test.each([
  { name: 'hosts in maintenance', offer: { ...ROOMY, mode: 'DRAINING' }, fillable: [0, 0] },
  { name: 'overhead', overhead: { cpu: 250, ram: 0, disk: 0, gpu: 0 }, fillable: [3, 0] },
  {
    name: 'RAM that both pools count',
    offer: { ...ROOMY, ram: 5120, revocableCpu: 4 },
    fillable: [4, 1],
  },
])('fillable slots leave out $name', async ({ offer = ROOMY, overhead, fillable }) => {
  const cluster = await offering([offer], { overhead });

  expect(await cluster.vars(/^(empty|fillable)_slots_(revocable_)?small/)).toMatchObject({
    empty_slots_small: 4,
    fillable_slots_small: fillable[0],
    fillable_slots_revocable_small: fillable[1],
  });
});

test('fillable slots leave out room that is being gathered for a large task', async () => {
  const cluster = await offering([ROOMY]);
  cluster.deploy(batch('small', { command: 'sleep 1000', resources: { cpu: 1 } }));
  cluster.settle();
  cluster.deploy(service('large', { resources: { cpu: 4 } }));
  cluster.advance(5 * MINUTE);

  expect(await cluster.vars(/^(empty|fillable)_slots_small/)).toEqual({
    empty_slots_small: 3,
    fillable_slots_small: 0,
  });
});
