import { expect, test } from 'vitest';
import { eventually } from '../support/cluster.ts';
import { sees, startConsole, violationsOn } from '../support/console.ts';

const batch = (name, cpu, fields = {}) => ({
  role: 'ml',
  name,
  kind: 'batch' as const,
  command: 'exec sleep 600',
  resources: { cpu },
  ...fields,
});

test('the queue is drawn with its holds, and a job says where it stands', async () => {
  const { page, client } = await startConsole();
  await page.getByRole('link', { name: 'Queue', exact: true }).click();
  await sees(page, 'Nothing is waiting');

  await client.putJob(batch('hog', 1.5, { timeLimit: '1h' }));
  await eventually(async () => expect((await client.status('ml/devel/hog')).state).toBe('running'));
  await client.putJob(batch('train', 1, { instances: 2, gang: true, timeLimit: '2h' }));
  await client.putJob(batch('huge', 64));
  const jobs = page.getByRole('region', { name: 'Waiting jobs' });
  const train = jobs.getByRole('row').filter({ hasText: 'Gang of 2' });
  await train.locator('.run[data-held]').waitFor();
  await sees(train, /^by .*\d\d:\d\d/);
  await sees(jobs.getByRole('row').filter({ hasText: 'ml/devel/huge' }), /^unknown$/);
  await sees(page.getByRole('region', { name: 'Held room' }), 'local');
  expect(await violationsOn(page)).toEqual([]);

  await train.getByRole('link').click();
  const place = page.getByRole('region', { name: 'Next in the queue' });
  await sees(place, 'Starts by');
  await sees(place, 'ml/devel/hog');
  expect(await violationsOn(page)).toEqual([]);

  await page.goto('/queue?role=ml');
  await sees(page, '2 jobs waiting');
  await client.stop('ml/devel/hog');
  await sees(page, '1 job waiting');
});
