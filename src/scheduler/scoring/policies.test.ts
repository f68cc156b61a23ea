import { describe, expect, test } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { Dice } from '../../../test/simulation/random.ts';
import { run } from '../../../test/simulation/stories.ts';
import { deleteJob } from '../controllers/changes.ts';
import { explainJob } from '../explain/why.ts';
import { setQuota } from '../jobs/quota.ts';

const GIB = 1024;
const host = (name, cores, gib, gpus = 0, attributes = {}) => ({
  name,
  attributes,
  resources: { cpu: 1000 * cores, ram: gib * GIB, gpu: 1000 * gpus },
});
const job = (name, cpu, gib, gpu = 0, fields = {}) =>
  batch(name, { command: 'serve', resources: { cpu, ram: `${gib}GiB`, gpu }, ...fields });
const under = (placementPolicy, hosts) => simulate({ hosts, settings: { placementPolicy } });
const hostsOf = (cluster, name) => cluster.tasks(name).map((task) => task.host);

test.each([
  ['balanced', 'aaaab'],
  ['pack', 'aaaab'],
  ['spread', 'abcab'],
])('%s puts tasks that are all alike on %s', async (policy, expected) => {
  const cluster = await under(
    policy,
    ['a', 'b', 'c'].map((name) => host(name, 4, 64)),
  );
  run(cluster, job('same', 1, 1, 0, { instances: 5 }));
  expect(hostsOf(cluster, 'same').join('')).toBe(expected);
});

describe('where packing would strand something, the default', () => {
  async function choices(hosts, seen, next) {
    const chosen = {};
    for (const policy of ['pack', 'balanced']) {
      const cluster = await under(policy, hosts);
      run(cluster, ...seen, next);
      chosen[policy] = cluster.task(next.name).host;
    }
    return chosen;
  }

  test('leaves a GPU the CPU that it needs', async () => {
    const hosts = [host('first', 8, 64, 1), host('second', 8, 64, 1), host('plain', 64, 256)];
    expect(await choices(hosts, [job('train', 8, 8, 1)], job('crunch', 4, 4))).toEqual({
      pack: 'second',
      balanced: 'plain',
    });
  });

  test('keeps a GPU model for those who ask for it', async () => {
    const hosts = [host('rare', 32, 64, 2, { model: ['x'] }), host('common', 32, 64, 4)];
    const constrained = job('choosy', 1, 1, 1, { constraints: { model: 'x' } });
    expect(await choices(hosts, [constrained], job('easy', 1, 1, 1))).toEqual({
      pack: 'rare',
      balanced: 'common',
    });
  });

  test('fits more of a mix of CPU-heavy and RAM-heavy tasks', async () => {
    const placed = {};
    for (const policy of ['pack', 'balanced']) {
      const dice = new Dice(1);
      const hosts = Array.from({ length: 30 }, (_, i) => host(`h${i}`, 32, i % 2 ? 64 : 256));
      const cluster = await under(policy, hosts);
      for (let i = 0; i < 180; i++) {
        cluster.deploy(
          job(
            `j${i}`,
            ...dice.pick([
              [8, 8],
              [2, 48],
              [4, 16],
            ]),
          ),
        );
        cluster.settle();
      }
      placed[policy] = cluster.tasks(undefined, 'RUNNING').length;
    }
    expect(placed.balanced).toBeGreaterThan(1.05 * placed.pack);
  });
});

test('the mix is of the jobs that exist, and is the same after a restart', async () => {
  const cluster = await simulate();
  run(cluster, job('a', 1, 1), job('b', 1, 1), job('c', 0.5, 2), job('gone', 0.25, 1));
  cluster.change('gone', deleteJob);
  cluster.advance(1000);
  const { summary } = cluster.state.scorer.mix;
  expect(summary.kinds.map(({ ram, share }) => [ram, share])).toEqual([
    [GIB, 2 / 3],
    [2 * GIB, 1 / 3],
  ]);
  await cluster.crash();
  expect(cluster.state.scorer.mix.summary).toEqual(summary);
});

describe('parts of a GPU', () => {
  const part = (name, gpu, instances = 1) => service(name, { resources: { gpu }, instances });

  test('that are free on different devices do not add up, and why says so', async () => {
    const cluster = await simulate({ hosts: [host('h', 4, 8, 2)] });
    run(cluster, part('most', 0.7, 2), part('half', 0.5));
    const [{ vetoes }] = explainJob(cluster.state, cluster.job('half')).groups;
    expect(vetoes.map(({ detail }) => detail)).toEqual([
      'needs 0.5 gpu, has 0.3 free: 0.2 short (its devices have 0.3, 0.3 free, and parts of two do not add up)',
    ]);
  });

  test('count towards quota as what they are', async () => {
    const cluster = await simulate();
    cluster.write((state) => setQuota(state, 'www', { cpu: 1e6, ram: 1e6, disk: 1e6, gpu: 1000 }));
    const quarters = (instances) => ({ ...part('quarter', 0.25, instances), tier: 'preferred' });
    expect(() => cluster.deploy(quarters(5))).toThrow(/quota.*gpu/is);
    expect(cluster.deploy(quarters(4)).instances).toBe(4);
  });
});
