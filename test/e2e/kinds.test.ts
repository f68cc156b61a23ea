/** Cron, system and sticky jobs and an SLA coordinator, with real processes. */
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { json as jsonOf } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { eventually, printed, startCluster } from '../support/cluster.ts';
import { job, refused, said } from '../support/commands.ts';

test('a coordinator holds a restart until it agrees, and must be on the allow-list', async () => {
  const questions = [];
  let agrees = false;
  const coordinator = createServer((request, response) => {
    void jsonOf(request).then(({ task }) => {
      questions.push(task);
      response.end(JSON.stringify({ drain: agrees }));
    });
  });
  onTestFinished(() => coordinator.close().closeAllConnections());
  await once(coordinator.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${coordinator.address().port}`;
  const { boreal, start, file, tasks } = await startCluster({
    config: { coordinators: { allow: [`${origin}/sla`], retry: '100ms' } },
  });
  const db = (path) =>
    file(job('db', { instances: 2, sla: { coordinator: origin + path }, update: { watch: '0s' } }));
  expect(await boreal('run', db('/other'))).toMatchObject(refused('coordinators.allow'));
  expect(await boreal('run', db('/sla/db'))).toMatchObject({ code: 0 });

  const restart = start('restart', 'db');
  await printed(restart, /instance 0: its coordinator said no/);
  expect((await tasks()).map(({ status }) => status)).toEqual(['RUNNING', 'RUNNING']);
  agrees = true;
  expect(await restart.ended).toMatchObject(said(0, 'restart 1 finished; 2 running'));
  expect(await tasks({ status: ['KILLED'] })).toHaveLength(2);
  expect([...new Set(questions)].map((task) => task.replace(/^.*?\//, ''))).toEqual([
    'www/devel/db/0',
    'www/devel/db/1',
  ]);
});

test('a system job follows hosts, is updated, and is drained last; a sticky job waits for its host', async () => {
  const { boreal, file, json, tasks, startAgent } = await startCluster();
  const load = 'demo/devel/load';
  expect(await boreal('run', 'examples/every-host.yaml')).toMatchObject(said(0, '1 running'));
  await boreal('run', '--detach', file(job('db', { sticky: true })));
  await boreal('wait', 'db');
  await startAgent('h2');
  await eventually(async () =>
    expect((await boreal('logs', 'load')).stdout).toMatch(/^0 \| h1:.*^1 \| h2:/ms),
  );

  const example = parse(readFileSync('examples/every-host.yaml', 'utf8'));
  const command = 'echo "new on $BOREAL_HOST"; exec sleep 600';
  expect(await boreal('run', file({ ...example, command, update: { watch: '0s' } }))).toMatchObject(
    said(0, 'update 1 finished; 2 running'),
  );

  expect(await json('host', 'drain', 'h1')).toMatchObject({ drains: [{ mode: 'DRAINED' }] });
  const timeOf = async (name, status) =>
    (await tasks({ job: name, host: 'h1' })).at(-1).events.find((e) => e.status === status).time;
  expect((await timeOf(load, 'DRAINING')) >= (await timeOf('www/devel/db', 'KILLED'))).toBe(true);
  await eventually(async () =>
    expect(await boreal('logs', 'load')).toMatchObject({ code: 0, stdout: 'new on h2\n' }),
  );
  expect(await boreal('why', 'db')).toMatchObject(said(0, 'It is sticky, and keeps to h1'));

  await boreal('host', 'activate', 'h1');
  expect(await boreal('wait', 'db')).toMatchObject(said(0, /0 +running .* h1/));
  await eventually(async () =>
    expect(await tasks({ job: load, status: ['RUNNING'] })).toHaveLength(2),
  );
  expect(await boreal('scale', 'load', '5')).toMatchObject(refused('is a system job'));
});

test('a cron job runs on its tick and on request, skips a collision and keeps to its time limit', async () => {
  const { boreal, start, file, json, client } = await startCluster();
  const tick = job('tick', { kind: 'cron', schedule: '* * * * *', command: 'echo tock' });
  await client.putJob(tick);
  const following = start('logs', 'tick', '-f');

  const run = await boreal('run', 'examples/nightly.yaml');
  expect(run).toMatchObject(said(0, 'scheduled; its next runs are'));
  // On the night that the clocks go forward, there is no 02:30.
  expect(run.stdout.match(/ 0[23]:[03]0:00 Europe\/Paris/g)).toHaveLength(5);
  expect(await boreal('logs', 'nightly')).toMatchObject(refused('Its next run is in'));
  expect(await boreal('cron', 'start', 'nightly')).toMatchObject(said(0, /run \d+ finished/));
  expect(await boreal('logs', 'nightly')).toMatchObject(said(0, 'Report of'));
  expect(await boreal('status', 'nightly')).toMatchObject(said(0, '1 finished; next run in'));

  const slow = { kind: 'cron', schedule: '@yearly', onCollision: 'cancel-new' };
  await client.putJob(job('slow', slow));
  expect(await json('cron', 'start', 'slow', '--detach')).toMatchObject({ state: 'running' });
  expect(await boreal('cron', 'start', 'slow')).toMatchObject(
    said(1, /skipped: Run \d+ was still/),
  );
  expect(await boreal('stop', 'slow')).toMatchObject(said(0, 'Its schedule goes on'));
  await boreal('run', file(job('slow', { ...slow, timeLimit: '200ms' })));
  const overTime = 'failed: It ran for longer than its timeLimit, 200ms';
  expect(await boreal('cron', 'start', 'slow')).toMatchObject(said(1, overTime));
  expect(await boreal('wait', 'slow')).toMatchObject(said(1, overTime));
  expect((await boreal('cron', 'list', 'slow')).stdout).toMatch(
    /request +failed.*request +skipped.*request +killed/s,
  );

  // The finest schedule has a tick each minute, so this waits for the clock.
  await printed(following, /tock/);
  const { runs } = await json('cron', 'list', 'tick');
  expect(runs.at(-1)).toMatchObject({
    trigger: 'schedule',
    due: expect.stringMatching(/:00.000Z/),
  });
  expect((await boreal('cron', 'list')).stdout).toMatch(/www\/devel\/tick +\* \* \* \* \* +UTC/);
});
