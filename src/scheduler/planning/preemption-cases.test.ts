/** test/cases/preemption.json. Where a case marks a weakness, the better behaviour is expected. */
import { describe, expect, test } from 'vitest';
import file from '../../../test/cases/preemption.json' with { type: 'json' };
import { service, simulate } from '../../../test/simulation/cluster.ts';
import { amountsOf, fieldsOf, plant, run } from '../../../test/simulation/stories.ts';
import { NO_RESOURCES, plus } from '../../model/resources.ts';
import { DEFAULT_TIERS, mayPreempt } from '../../model/tiers.ts';
import { newRequest } from '../queue/request.ts';
import { Budgets } from './budgets.ts';
import { contenderFor, TurnOrder } from './order.ts';
import { slotOn } from './slot.ts';
import { takeTurns } from './turns.ts';

test.for(file.eligibility)('eligibility %#', ({ pending, victim, allowed }) => {
  const rank = (given) => ({ ...given, tier: DEFAULT_TIERS[given.tier] });
  expect(mayPreempt(rank(pending), rank(victim))).toBe(allowed);
});

describe('candidates', () => {
  test.for(file.candidates)('$name', async ({ tasks, cachedSlots, weakness, expect: aurora }) => {
    const cluster = await simulate({ hosts: 3 });
    const { ledger, tables } = cluster.state;
    const turns = {};
    for (const group of new Set(tasks.map((task) => task.group))) {
      const states = tasks
        .filter((task) => task.group === group)
        .map(({ state: status, ageMs }) => ({
          status,
          event: { status, atMs: cluster.nowMs - ageMs },
        }));
      const { config } = plant(cluster, service(group), states);
      // A slot is claimed before the next search begins, so by then it is a reservation.
      for (const { key } of cluster.tasks(group).slice(0, cachedSlots[group] ?? 0)) {
        cluster.write(() =>
          tables.holds.put({ key, config, host: 'host-0', kind: 'preemption', awaited: [] }),
        );
      }
      const { candidates } = contenderFor(
        cluster.state,
        newRequest(ledger, config),
        ledger.hosts(),
        cluster.nowMs - 180_000,
      );
      if (candidates > 0) turns[group] = candidates;
    }
    expect(turns).toEqual(weakness === 'X3' ? { A: 1, B: 1 } : aurora);
  });
});

// A batch size of 0 is refused with the server's settings.
test.for(file.sequences.filter(({ batch }) => batch > 0))('sequence %#', async (given) => {
  const cluster = await simulate({ settings: { preemptionBatchSize: given.batch } });
  const contenders = given.groups.map(([name, candidates], i) => {
    const { config } = cluster.deploy(service(name));
    const request = newRequest(cluster.state.ledger, config);
    return { request, candidates, oldest: i - given.groups.length, hosts: [] };
  });
  const order = new TurnOrder(cluster.state, contenders);
  const turns = [];
  for (const contender of order.untilGang()) {
    order.promise(contender);
    turns.push(contender.request.config.spec.name);
  }
  expect(turns).toEqual(given.expect);
});

describe('victims', () => {
  test.for(file.victims)(
    '$name',
    async ({ host, task, running, overhead, improved, expect: aurora }) => {
      let resources = amountsOf(host.free);
      let revocableCpu = 1000 * (host.free?.revocableCpu ?? 0);
      for (const victim of running) {
        const size = plus(amountsOf(victim.resources), amountsOf(overhead));
        const lent = victim.tier === 'revocable' ? size.cpu : 0;
        resources = plus(plus(resources, size), { ...NO_RESOURCES, cpu: lent }, -1);
        revocableCpu += lent;
      }
      const hosts = [{ resources, revocableCpu, attributes: host.attributes ?? {} }];
      const cluster = await simulate({ hosts, overhead: amountsOf(overhead) });
      run(cluster, ...running.map(({ id, ...victim }) => service(id, fieldsOf(victim))));
      expect(cluster.tasks(undefined, 'RUNNING')).toHaveLength(running.length);
      // A host's attributes are always stored. The nearest thing is a host that is not connected.
      if (host.attributesKnown === false) cluster.cutOff('host-0');
      cluster.settle();
      const { config } = cluster.deploy(service('pending', fieldsOf(task)));
      const { ledger } = cluster.state;

      const terms = {
        siblings: ledger.siblingsOf(config.job),
        budgets: new Budgets(cluster.state),
      };
      const slot = slotOn(
        cluster.state,
        newRequest(cluster.state.ledger, config),
        ledger.host('host-0'),
        terms,
      );

      const names = slot?.victims.map((victim) => victim.task.config.spec.name);
      expect(names?.sort()).toEqual((improved ?? aurora)?.toSorted());
    },
  );
});

describe('searches', () => {
  // X2, X8: a group tests each free host once, to find the cheapest, so `failed` counts the hosts
  // that were free at its first turn and do not fit. Aurora's count depends on the scan order.
  const FAILED = [3, 0, 1, 4];

  test.for(file.searches)('$name', (search) => {
    const { hosts, sequence, fits, expect: aurora } = search;
    const slots = [];
    const steps = takeTurns(sequence, {
      hostsFor: () => hosts,
      test: (group, host) => (fits[group].includes(host) ? host : undefined),
      compare: () => 0,
      take: (group, host) => slots.push([group, host]),
    });
    const counts = [...steps.next().value.values()];
    const total = (name) => counts.reduce((sum, count) => sum + Number(count[name]), 0);
    const totals = ['attempts', 'successful', 'failed', 'unmatched'].map((name) => [
      name,
      total(name),
    ]);
    expect({ slots, ...Object.fromEntries(totals) }).toEqual({
      ...aurora,
      failed: FAILED[file.searches.indexOf(search)],
    });
  });
});
