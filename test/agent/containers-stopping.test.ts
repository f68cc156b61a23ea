import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { eventually } from '../support/cluster.ts';
import { CAN_RUN_IMAGES, NEEDS, startRegistry } from '../support/registry.ts';
import { STOPS } from '../support/stopping.ts';
import { startWorkbench } from '../support/workbench.ts';

test('in a container, a program that handles SIGTERM gets to finish', async ({ skip }) => {
  skip(!CAN_RUN_IMAGES && !process.env.CI, NEEDS);
  const registry = await startRegistry();
  const { running, client } = await startWorkbench({
    agentArgs: ['--insecure-registry', registry.address],
  });
  const { name: image } = await registry.push('shell');

  const printed = await Promise.all(
    STOPS.map(async ([name, command], i) => {
      const { id, job } = await running(`stop-${i}`, { image, command });
      await eventually(async () => expect(await text(client.logs(id))).toBe('up\n'));
      await client.stop(job);
      return [name, await text(client.logs(id, { follow: true }))];
    }),
  );
  expect(printed).toEqual(STOPS.map(([name, , after]) => [name, `up\n${after}`]));
});
