import { expect, test } from 'vitest';
import { BorealClient } from '../../src/index.ts';
import { eventually, printed, startCluster } from '../support/cluster.ts';
import { job, refused, said } from '../support/commands.ts';

const batch = (name, cpu, fields = {}) =>
  job(name, { kind: 'batch', command: 'exec sleep 600', resources: { cpu }, ...fields });

test('queue, why, run and wait say where a job stands and when it starts', async () => {
  const { boreal, start, file, json, client, url } = await startCluster();
  expect(await boreal('queue')).toMatchObject(said(0, 'Nothing is waiting.'));
  const { cpu } = (await json('host', 'list')).hosts[0].resources;
  await client.putJob(batch('hog', cpu, { timeLimit: '1h' }));
  await eventually(async () =>
    expect((await client.status('www/devel/hog')).state).toBe('running'),
  );

  const gang = batch('train', cpu / 2, { role: 'ml', instances: 2, gang: true, timeLimit: '2h' });
  const run = await boreal('run', file(gang));
  expect(run).toMatchObject(said(1, 'The job stays queued'));
  expect(run.stdout).toMatch(/Position +1, the next\n +Expected start +[\d :-]+, in \d+m/);
  await client.putJob(batch('huge', 1000));
  await eventually(async () =>
    expect((await boreal('why', 'train')).stdout).toMatch(/Starts by[^]+www\/devel\/hog \(1 task/),
  );

  const { stdout } = await boreal('queue');
  expect(stdout).toMatch(/1 +ml\/devel\/train +gang of 2 .* in \d+m .* 1 host +www\/devel\/hog\n/);
  expect(stdout).toMatch(/2 +www\/devel\/huge .* unknown/);
  const huge = { queue: [{ job: 'www/devel/huge', position: 2, expectedStart: null }], total: 1 };
  expect(await json('queue', '--role', 'www')).toMatchObject(huge);
  expect(await json('queue', 'huge')).toMatchObject(huge);
  expect(await boreal('queue', '--limit', '1')).toMatchObject(said(0, 'and 1 more job'));
  expect(await boreal('queue', 'hog')).toMatchObject(said(0, 'Nothing of www/devel/hog is'));
  expect(await boreal('queue', 'trian')).toMatchObject(refused('did you mean ml/devel/train?'));

  // None of it is a job's content.
  const { token } = await client.createToken({ name: 'viewer', scope: 'read' });
  const viewer = new BorealClient({ address: url, token });
  expect(JSON.stringify(await viewer.queue())).not.toContain('hidden');
  expect((await viewer.why('ml/devel/train')).queue).toMatchObject({
    role: 'ml',
    heldBy: [{ job: 'www/devel/hog' }],
  });

  await printed(start('wait', 'train'), /number 1 in the queue.* Expected start: in .* Starts by/);
});
