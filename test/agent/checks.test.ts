import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { asEachUser, freePort, HOLD, sharedAgent, until } from '../support/agent-harness.ts';

const quick = { interval: '50ms', timeout: '20s', failures: 2 };
const ports = ['http'];

asEachUser((user) => {
  const rig = sharedAgent(user);
  const latest = (id) => rig.updates.findLast(({ taskId }) => taskId === id);

  /** A task whose port this test answers on, once the task has started. */
  async function served(id, command, job, answer, onTestFinished) {
    const port = await freePort();
    rig.launch(id, command, { ports, ...job }, { ports: [port] });
    await until(() => rig.stdoutOf(id));
    const server = createServer(answer);
    onTestFinished(() => {
      server.close().closeAllConnections();
    });
    await once(server.listen(port, '127.0.0.1'), 'listening');
  }

  test.concurrent('a task is RUNNING once its HTTP check passes, which takes a 2xx', async ({
    onTestFinished,
  }) => {
    const readinessCheck = { ...quick, port: 'http', path: '/ping' };
    const healthCheck = { ...readinessCheck, body: 'OK', grace: '10m' };
    let [status, body, asked] = [200, 'warming', 0];
    const answer = (request, response) => {
      asked++;
      response.writeHead(request.url === '/ping' ? status : 404).end(body);
    };
    await served(
      'http',
      `echo up; ${HOLD}`,
      { healthCheck, readinessCheck },
      answer,
      onTestFinished,
    );
    await until(() => asked >= 6);
    expect(rig.statesOf('http')).toEqual(['TASK_STARTING']);
    body = 'ok\n';
    await until(() => latest('http').ready);
    status = 500;
    await until(() => !latest('http').ready);

    expect(latest('http').message).toBe('GET /ping gave status 500, not 2xx.');
    rig.release('http');
  });

  test.concurrent('a task that loses its health is stopped gracefully, and FAILED', async () => {
    const healthCheck = { ...quick, command: '[ ! -e sick ]', grace: '0s' };
    const command = `trap 'echo bye >&2; exit' TERM; ${HOLD}; touch sick; while :; do sleep 0.05; done`;
    rig.launch('sick', command, { healthCheck });
    await rig.reached('sick', 'TASK_RUNNING');
    rig.release('sick');

    expect(await rig.ending('sick')).toMatchObject({
      state: 'TASK_FAILED',
      message: 'Failed health check! The command exited with code 1.',
      stderr: expect.stringContaining('bye'),
    });
  });

  test.concurrent('a TCP check passes on a listener, and fails without one only after its grace', async ({
    onTestFinished,
  }) => {
    const healthCheck = { ...quick, port: 'http' };
    const beganMs = Date.now();
    const job = { ports, healthCheck: { ...healthCheck, grace: '1s' } };
    rig.launch('closed', 'sleep 600', job, { ports: [await freePort()] });
    await served('open', 'echo up; sleep 600', { healthCheck }, () => {}, onTestFinished);
    await rig.reached('open', 'TASK_RUNNING');
    rig.send({ kill: ['open'] });

    const { message, atMs } = await rig.ending('closed');
    expect(message).toMatch(/^Failed health check! Nothing is listening on port \d+ \(http\)/);
    expect(atMs).toBeGreaterThanOrEqual(beganMs + 1000);
    expect(rig.statesOf('closed')).not.toContain('TASK_RUNNING');
  });

  test.concurrent('a command check runs as the task does, and one that hangs is cut off', async () => {
    const command = '[ "$(cat who)" = "$(id -u) $WORD" ]';
    const job = { env: { WORD: 'hi' }, healthCheck: { ...quick, command } };
    rig.launch('same', 'echo $(id -u) $WORD >who; sleep 600', job);
    const healthCheck = { ...quick, command: 'sleep 600', timeout: '100ms', grace: '0s' };
    rig.launch('hung', 'sleep 600', { healthCheck });

    await rig.reached('same', 'TASK_RUNNING');
    rig.send({ kill: ['same'] });
    expect((await rig.ending('hung')).message).toContain('The command took more than 100ms.');
  });

  test.concurrent('readiness comes and goes, with its reason, and the task runs on', async () => {
    const readinessCheck = { ...quick, command: '[ -e ready ] || { echo cold; exit 3; }' };
    rig.launch('ready', HOLD, { readinessCheck });
    expect((await rig.reached('ready', 'TASK_RUNNING')).ready).toBe(false);
    rig.touch('ready', 'ready');
    await until(() => latest('ready').ready);
    expect(latest('ready').message).toBeUndefined();
    rig.remove('ready', 'ready');
    await until(() => !latest('ready').ready);

    expect(latest('ready').message).toBe('The command exited with code 3: "cold".');
    rig.release('ready');
    expect((await rig.ending('ready')).state).toBe('TASK_FINISHED');
  });

  test.concurrent('a snooze is shown, and expires', async () => {
    const healthCheck = {
      ...quick,
      command: '[ ! -e .healthchecksnooze ]',
      grace: '0s',
      snooze: '1s',
    };
    rig.launch('snooze', `${HOLD}; touch -t 209901010000 .healthchecksnooze; sleep 600`, {
      healthCheck,
    });
    await rig.reached('snooze', 'TASK_RUNNING');
    const beganMs = Date.now();
    rig.release('snooze');

    expect((await rig.ending('snooze')).atMs).toBeGreaterThanOrEqual(beganMs + 990);
    const messages = rig.updates.filter(({ taskId }) => taskId === 'snooze').map((u) => u.message);
    expect(messages).toContainEqual(expect.stringMatching(/^Health checks are snoozed until 20/));
  });

  test.concurrent('a stop asks over HTTP first, and a daemon that obeys is not started again', async ({
    onTestFinished,
  }) => {
    const http = [
      { port: 'http', path: '/quitquitquit', wait: '100ms' },
      { port: 'http', path: '/abortabortabort', wait: '10m' },
    ];
    const command = `trap 'echo termed' TERM; echo up; ${HOLD}`;
    const processes = [{ name: 'web', command, daemon: true, backoff: { initial: '10ms' } }];
    const asked = [];
    const answer = ({ method, url }, response) => {
      response.end();
      if (asked.push(`${method} ${url}`) === 2) rig.release('polite');
    };
    await served('polite', processes, { stop: { http } }, answer, onTestFinished);
    rig.send({ kill: ['polite'] });

    expect(await rig.ending('polite')).toMatchObject({ state: 'TASK_KILLED', exitCode: 0 });
    expect(asked).toEqual(['POST /quitquitquit', 'POST /abortabortabort']);
    expect(rig.stdoutOf('polite')).toBe('up\n');
  });

  test.concurrent('a stop request that nobody answers is not waited for', async () => {
    const stop = { http: [{ port: 'http', path: '/quit', wait: '10m' }] };
    rig.launch('mute', 'echo $$; exec sleep 600', { ports, stop }, { ports: [await freePort()] });
    await rig.pidsOf('mute');
    rig.send({ kill: ['mute'] });
    expect(await rig.ending('mute')).toMatchObject({ state: 'TASK_KILLED', exitCode: 143 });
  });
});
