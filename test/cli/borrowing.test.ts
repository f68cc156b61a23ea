import { expect, test } from 'vitest';
import { eventually, startCluster } from '../support/cluster.ts';

test('plan, run, status, why and quota say what a batch job borrows, until quota covers it', async () => {
  const { boreal, json, file, tasks } = await startCluster();
  const says = async (...args: string[]) => (await boreal(...args)).stdout;
  await boreal('quota', 'set', 'www', '--cpu', '0.5', '--ram', '4GiB', '--disk', '10GiB');
  const sweep = file({
    role: 'www',
    name: 'sweep',
    kind: 'batch',
    tier: 'preferred',
    instances: 5,
    resources: { cpu: 0.5 },
    command: 'exec sleep 600',
  });
  const warning = /warning: 4 instances are beyond the quota of www, and borrow idle room/;
  const plan = await says('plan', sweep);
  expect(plan).toMatch(warning);
  expect(plan).toMatch(/WOULD BORROW\n +h1 +0-3 +1-3\n/);
  expect(await says('run', sweep, '--detach')).toMatch(warning);

  await eventually(async () => expect(await tasks({ status: ['RUNNING'] })).toHaveLength(4));
  const running = await tasks({ status: ['RUNNING'] });
  expect(await says('status', 'sweep')).toContain('3 on borrowed room');
  expect(await says('why', 'sweep')).toContain('has 3 instances on borrowed room');
  expect((await json('quota', 'list')).quotas).toMatchObject([
    { used: { cpu: 0.5 }, beyond: { cpu: 2 }, borrowed: { cpu: 1.5 } },
  ]);
  expect(await says('quota', 'list')).toMatch(/BORROWED NOW\nwww +0\.5 of 0\.5 .* 1\.5 cpu/);

  await boreal('quota', 'set', 'www', '--cpu', '4');
  expect(await tasks({ status: ['RUNNING'] })).toEqual(
    running.map((task) => ({ ...task, borrowed: undefined })),
  );
  expect(await says('why', 'sweep')).not.toContain('borrow');
});
