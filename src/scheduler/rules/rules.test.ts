import { describe, expect, test } from 'vitest';
import file from '../../../test/cases/placement.json' with { type: 'json' };
import { service, simulate, specOf } from '../../../test/simulation/cluster.ts';
import { amountsOf, fieldsOf, plant } from '../../../test/simulation/stories.ts';
import { gravestVetoes, groupOf, reasonOf, scoreOf } from './rules.ts';

describe('placement.json', () => {
  test.for(file.cases)('$name', async ({ host, task, overhead, siblings = [], expect: wanted }) => {
    const cluster = await simulate({
      hosts: siblings.map(({ attributes }) => ({ attributes })),
      overhead: amountsOf(overhead),
    });
    const owner = task.constraints?.find(({ name }) => name === 'dedicated')?.values[0];
    const role = owner?.match(/^\w+/)?.[0] ?? 'www';
    const states = siblings.map(({ state }, i) => ({ status: state, host: `host-${i}` }));
    const job = plant(cluster, service('web', { ...fieldsOf(task), role }), states);
    const { ledger } = cluster.state;
    const { free, attributes = {}, mode = 'NONE' } = host;
    const room = {
      ...amountsOf(free),
      revocableCpu: 1000 * (free.revocableCpu ?? 0),
      ports: free.ports ?? 0,
      places: 1,
    };

    const found = gravestVetoes(ledger.demandOf(job.config).checks, {
      host: { attributes, mode },
      room,
      siblings: ledger.siblingsOf(job.name),
    });

    const views = found.map((veto) => ({
      type: veto.code,
      reason: reasonOf(veto),
      score: scoreOf(veto),
    }));
    expect(new Set(views)).toEqual(new Set(wanted.vetoes));
    expect(groupOf(found)).toBe(wanted.group);
  });
});

test.for([
  [{ constraints: { dedicated: '!db' } }, /not negated/],
  [{ constraints: { rack: 'limit:0' } }, /1 or more/],
  [{ resources: { gpu: -1 } }, /resources.gpu/],
  [{ resources: { cpu: Infinity } }, /resources.cpu/],
])('P2: %j is refused', ([fields, message]) => {
  expect(() => specOf(service('web', fields))).toThrow(message);
});
