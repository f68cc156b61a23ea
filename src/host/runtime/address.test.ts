import { expect, test } from 'vitest';
import { arrivalAddress } from './address.ts';

test('an address that the machine does not have is checked where it is translated to', async () => {
  expect(await arrivalAddress({ listed: '192.0.2.99', connected: '127.0.0.3' })).toBe('127.0.0.3');
});
