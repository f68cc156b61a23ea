import { get } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { collect } from '../../src/cli/iterate.ts';
import { BorealClient } from '../../src/index.ts';
import { eventually } from '../support/cluster.ts';
import { startWorkbench } from '../support/workbench.ts';

test('one role’s 1,000 followers leave the host’s logs and exec to others', async () => {
  const { client, running, url } = await startWorkbench();
  async function tenant(role: string) {
    const { token } = await client.createToken({ name: role, scope: 'deploy', roles: [role] });
    const { id } = await running('web', { role, command: 'echo up; exec sleep 600' });
    return { id, token, client: new BorealClient({ address: url, token }) };
  }
  const [greedy, modest] = await Promise.all([tenant('greedy'), tenant('modest')]);
  const requests = [];
  const follow = () =>
    new Promise((resolve, reject) => {
      const headers = { authorization: `Bearer ${greedy.token}` };
      const logs = `${url}/v1/tasks/${greedy.id}/logs?follow=true`;
      const request = get(logs, { headers, agent: false }, (response) => {
        resolve(response.on('error', () => {}).resume().statusCode);
      });
      requests.push(request.on('error', reject));
    });
  const hangUp = () => requests.splice(0).forEach((request) => request.destroy());
  onTestFinished(hangUp);
  const codes = [];
  while (codes.length < 1000)
    codes.push(...(await Promise.all(Array.from({ length: 50 }, follow))));

  await eventually(async () => expect(await text(modest.client.logs(modest.id))).toBe('up\n'));
  const ran = await collect(modest.client.exec(modest.id, ['true']));
  expect(ran).toEqual([{ type: 'exit', code: 0 }]);
  expect(await text(client.logs(greedy.id))).toBe('up\n');
  expect(codes).toEqual([...Array(500).fill(200), ...Array(500).fill(429)]);

  hangUp();
  await eventually(async () => expect(await follow()).toBe(200));
});
