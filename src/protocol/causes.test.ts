import { expect, test } from 'vitest';
import { retryAfterMs } from '../host/runtime/fetching/retries.ts';
import { isOutage, liesOutsideJob, Outage, Retryable } from './causes.ts';

test.each([
  ['received unexpected HTTP status: 502 Bad Gateway', true],
  ['invalid status code from registry 503 (Service Unavailable)', true],
  ['toomanyrequests: You have reached your pull rate limit', true],
  ['dial tcp 127.0.0.1:5000: connect: connection refused', true],
  ['reading manifest 503 in 127.0.0.1:500/status: manifest unknown', false],
  ['received unexpected HTTP status: 404 Not Found', false],
  ['dial tcp: lookup registry.invalid: no such host', false],
  ['authentication required', false],
])('%s: an outage is %s', (text, expected) => {
  expect(isOutage(text)).toBe(expected);
});

test("a host's trouble or an outage lies outside the job, however it is wrapped", () => {
  const wrapped = (cause) => new Error('cannot fetch it', { cause });
  expect(liesOutsideJob(wrapped(new Outage('HTTP 503')))).toBe(true);
  expect(liesOutsideJob('mkfifo: No space left on device')).toBe(true);
  expect(liesOutsideJob(wrapped(new Retryable('the server hung up')))).toBe(false);
  expect(liesOutsideJob(new Error('spawn E2BIG'))).toBe(false);
});

test('Retry-After is seconds or a date', () => {
  const nowMs = Date.parse('2030-01-01T00:00:00Z');
  const headers = ['7', 'Tue, 01 Jan 2030 00:00:09 GMT', 'soon', undefined];
  expect(headers.map((header) => retryAfterMs(header, nowMs))).toEqual([7000, 9000, 0, 0]);
});
