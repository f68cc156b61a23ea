import fc from 'fast-check';
import { expect, test } from 'vitest';
import { simulate } from '../../../test/simulation/cluster.ts';
import { anyHosts, anyJobs, run, seeded, victimsIn } from '../../../test/simulation/stories.ts';
import { MINUTE } from '../../model/clock.ts';
import { covers, needOf, Usage } from '../../model/room.ts';
import { compareRank, DEFAULT_TIERS, mayPreempt } from '../../model/tiers.ts';
import { newRequest } from '../queue/request.ts';
import { Budgets } from './budgets.ts';
import { slotOn } from './slot.ts';
import { chooseVictims, costOf } from './victims.ts';

const subsetsOf = (items) =>
  items.reduce((sets, item) => sets.flatMap((set) => [set, [...set, item]]), [[]]);

test('against brute force: no victim can be spared, and no set has a lower rank', () => {
  const size = fc.record({
    cpu: fc.integer({ min: 1, max: 4 }),
    ram: fc.integer({ min: 1, max: 4 }),
    disk: fc.constant(1),
    gpu: fc.constantFrom(0, 0, 300, 600, 1000),
  });
  const task = fc.record({
    size,
    tier: fc.constantFrom(DEFAULT_TIERS.preemptible, DEFAULT_TIERS.revocable),
    priority: fc.nat(2),
  });
  const host = {
    resources: { cpu: 10, ram: 12, disk: 99, gpu: 2000 },
    revocableCpu: 6,
    ports: { first: 1, last: 9 },
  };
  const property = fc.property(
    fc.array(task, { minLength: 3, maxLength: 8 }),
    size,
    (tasks, wanted) => {
      const usage = new Usage();
      const candidates = tasks.flatMap(({ size, tier, priority }, key) => {
        const need = needOf(size, tier.revocable, 0);
        if (!covers(usage.roomOn(host), need)) return [];
        const gpus = usage.chooseGpus(host, need.gpu);
        usage.add(need, gpus, 1);
        return { task: { key, gpus }, demand: { tier, priority, need }, overBudget: false };
      });
      const need = needOf({ ...wanted, cpu: 3 * wanted.cpu, ram: 2 * wanted.ram }, false, 0);
      const enough = subsetsOf(candidates).filter((set) => {
        const left = usage.copy();
        for (const { task, demand } of set) left.add(demand.need, task.gpus, -1);
        return covers(left.roomOn(host), need);
      });

      const chosen = chooseVictims(host, usage, need, candidates);

      expect(chosen !== undefined).toBe(enough.length > 0);
      if (!chosen) return;
      const within = enough.filter((set) => set.every((victim) => chosen.includes(victim)));
      expect(within.map((set) => set.length)).toEqual([chosen.length]);
      const { rank } = costOf(chosen);
      expect(enough.filter((set) => rank && compareRank(costOf(set).rank, rank) < 0)).toEqual([]);
    },
  );
  fc.assert(property, seeded(1000));
});

test('pitfall 4: with steady demand evictions stop, each was allowed, and none is left undone', async () => {
  let evictions = 0;
  const property = fc.asyncProperty(anyHosts, anyJobs('job', 10), async (hosts, jobs) => {
    const cluster = await simulate({ hosts });
    run(cluster, ...jobs);
    cluster.advance(5 * MINUTE);
    const commands = cluster.commanded('kill').length;
    cluster.advance(30 * MINUTE);
    expect(cluster.commanded('kill')).toHaveLength(commands);

    const { ledger, indexes } = cluster.state;
    for (const victim of victimsIn(cluster)) {
      const winner = indexes.task(victim.event.previous.message.split(' ').at(-1));
      expect(mayPreempt(ledger.demandOf(winner.config), ledger.demandOf(victim.config))).toBe(true);
      expect(winner.host, 'someone was evicted for nothing').toBeDefined();
      evictions++;
    }
    for (const config of indexes.pending.keys()) {
      const terms = {
        siblings: ledger.siblingsOf(config.job),
        budgets: new Budgets(cluster.state),
      };
      expect(
        ledger
          .hosts()
          .filter((entry) =>
            slotOn(cluster.state, newRequest(cluster.state.ledger, config), entry, terms),
          )
          .map(({ slot }) => slot),
      ).toEqual([]);
    }
    expect(cluster.observed('error')).toEqual([]);
  });
  await fc.assert(property, seeded(200));
  expect(evictions).toBeGreaterThan(50);
});
