/** Checks go where traffic will. Here the host's address is 127.0.0.2, which is not `localhost`. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { freePort, HOLD, sharedAgent, standIn, until } from '../support/agent-harness.ts';

const LISTED = '127.0.0.2';
const check = { port: 'http', interval: '50ms', timeout: '20s' };
const shared = sharedAgent('root', '--address', LISTED);

/** A task whose port this test answers on, at one address. Gives the requests that came. */
async function served(id: string, host: string, job: object, rig = shared) {
  const port = await freePort();
  rig.launch(id, `echo up; ${HOLD}`, { ports: ['http'], ...job }, { ports: [port] });
  await until(() => rig.stdoutOf(id));
  const asked: string[] = [];
  const server = createServer(({ method, url }, response) => {
    asked.push(`${method} ${url}`);
    response.end();
  });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(port, host), 'listening');
  return asked;
}

test('a service that listens only on the listed address is healthy and ready', async () => {
  const healthCheck = { ...check, path: '/', grace: '10m' };
  await served('listed', LISTED, { healthCheck, readinessCheck: check });

  await until(() => shared.updates.some(({ taskId, ready }) => taskId === 'listed' && ready));
  expect(shared.statesOf('listed')).toEqual(['TASK_STARTING', 'TASK_RUNNING']);
});

test('one that listens only on loopback fails, and is told why', async () => {
  await served('hidden', '127.0.0.1', { healthCheck: { ...check, grace: '3s' } });

  expect((await shared.ending('hidden')).message).toMatch(
    /^Failed health check! It listens on port \d+ \(http\) on loopback \(127.0.0.1\) alone, but its traffic comes to 127.0.0.2; listen on 0.0.0.0/,
  );
  expect(shared.statesOf('hidden')).toEqual(['TASK_STARTING', 'TASK_FAILED']);
});

test.for([LISTED, '127.0.0.1'])(
  'a batch task, which is not listed, is checked and asked to stop at %s',
  async (host) => {
    const asked = await served(host, host, {
      kind: 'batch',
      healthCheck: { ...check, grace: '10m' },
      stop: { http: [{ port: 'http', path: '/quit', wait: '0s' }] },
    });
    await shared.reached(host, 'TASK_RUNNING');
    shared.send({ kill: [host] });
    await shared.ending(host);

    expect(asked).toEqual(['POST /quit']);
  },
);

test("checks follow the host's address when it changes", async () => {
  const rig = await standIn();
  const agent = await rig.agent();
  await served('moved', LISTED, { healthCheck: { ...check, grace: '10m' } }, rig);
  await agent.kill('SIGKILL');
  await rig.agent('--address', LISTED);

  expect(await rig.reached('moved', 'TASK_RUNNING')).toBeDefined();
});
