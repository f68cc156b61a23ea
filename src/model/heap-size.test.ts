import { expect, test, vi } from 'vitest';
import { heapSizeOf } from './heap-size.ts';

test('a large part is measured once, whatever holds it', () => {
  const read = vi.fn(() => 'x'.repeat(10_000));
  const env = Object.defineProperty({}, 'TEXT', { get: read, enumerable: true });
  const [first, second] = [heapSizeOf({ env }), heapSizeOf({ env })];

  expect(first).toBeGreaterThan(20_000);
  expect(second).toBe(first);
  expect(read).toHaveBeenCalledOnce();
});
