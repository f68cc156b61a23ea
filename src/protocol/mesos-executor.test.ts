import { expect, test } from 'vitest';
import { REASON_FALSE_START, REASON_MEMORY } from '../model/status.ts';
import { decodeReport, encodeReport } from './mesos-executor.ts';

test.each([
  [REASON_MEMORY, REASON_MEMORY],
  [REASON_FALSE_START, undefined],
])('%s reaches the server, and Mesos is given only a reason that it knows', (reason, given) => {
  const encoded = encodeReport({ state: 'TASK_FAILED', reason });
  expect([encoded.reason, decodeReport(encoded).reason]).toEqual([given, reason]);
});
