import { expect, test } from 'vitest';
import { seal, sealingKey, unseal } from './sealing.ts';

const [key, otherKey] = [1, 2].map((fill) => sealingKey(Buffer.alloc(32, fill)));
const place = { role: 'www', name: 'db' };

test.each(['', 'hunter2'])('%j opens only under its own key and name, and unaltered', (text) => {
  const secret = { ...place, ...seal(key, place, Buffer.from(text)) };
  expect(unseal(key, secret).toString()).toBe(text);
  expect(seal(key, place, Buffer.from(text)).sealed).not.toBe(secret.sealed);
  expect(unseal(otherKey, secret)).toBeUndefined();
  expect(unseal(key, { ...secret, role: 'db' })).toBeUndefined();
  const bytes = Buffer.from(secret.sealed, 'base64');
  for (const i of bytes.keys()) {
    for (const altered of [bytes.with(i, bytes[i] ^ 1), bytes.subarray(0, i)]) {
      const sealed = Buffer.from(altered).toString('base64');
      expect(unseal(key, { ...secret, sealed })).toBeUndefined();
    }
  }
});
