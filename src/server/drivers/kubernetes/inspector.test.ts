import { expect, test } from 'vitest';
import { Inspector } from './inspector.ts';

test('a role has half of the streams, and another still gets one', async () => {
  // This kind is answered without asking Kubernetes, and stays open until it is read.
  const inspector = new Inspector(undefined, undefined, 'c1');
  const open = (tenant) => inspector.open('node', { kind: 'usage', taskIds: [], tenant });
  const held = await Promise.all(Array.from({ length: 250 }, () => open('the role a')));

  await expect(open('the role a')).rejects.toMatchObject({
    code: 'too-many',
    message: expect.stringContaining('the role a has its share of 250'),
  });
  await open('the role b');
  await new Promise((resolve) => held[0].destroy().once('close', resolve));
  await open('the role a');
});
