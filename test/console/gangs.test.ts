import { test } from 'vitest';
import { hasState, sees, startConsole } from '../support/console.ts';

test('the console says that a job is a gang, and which member failed', async () => {
  const { page, client } = await startConsole();
  const command = '[ "$RANK" = 1 ] && exit 7; exec sleep 600';
  const gang = { kind: 'batch', gang: { within: 'host' }, instances: 2 } as const;
  await client.putJob({ role: 'ml', name: 'train', command, ...gang });

  await page.goto('/jobs/ml/devel/train');
  await hasState(page, 'Failed');
  await sees(page, 'gang within host');
  await sees(page, 'Instance 1 failed: Exited with code 7');
});
