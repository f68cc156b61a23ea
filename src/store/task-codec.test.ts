import fc from 'fast-check';
import { expect, test } from 'vitest';
import { STATUSES } from '../model/status.ts';
import { newTaskId } from '../model/task-id.ts';
import { NO_LINEAGE } from '../model/task.ts';
import { taskCodec } from './task-codec.ts';

const config = { key: 7, job: 'www/prod/web.api', spec: {} };
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const text = fc.oneof(
  fc.string({ unit: 'binary' }),
  fc.constantFrom('', '"],\\', '\n\0', '\ud800'),
);
const status = fc.constantFrom(...STATUSES);
const atMs = fc.maxSafeNat();

const anyTask = fc.record({
  key: fc.constant(3),
  id: fc.constant(newTaskId(config.job, 0, 3, () => 0.5)),
  config: fc.constant(config),
  instance: fc.nat(),
  status,
  event: fc
    .array(fc.record({ status, atMs, message: maybe(text) }), { minLength: 1 })
    .map((events) => events.reduce((previous, event) => ({ ...event, previous }), undefined)),
  lineage: fc.oneof(
    fc.constant(NO_LINEAGE),
    fc.record({ ancestor: maybe(text), failures: fc.nat(), penaltyMs: fc.nat() }),
  ),
  host: maybe(text),
  ports: fc.array(fc.nat()),
  gpus: fc.array(fc.nat()),
  dueAtMs: maybe(atMs),
  timesPartitioned: fc.nat(3),
  outgoing: fc.boolean(),
  borrowed: fc.boolean(),
  condition: maybe(fc.record({ ready: maybe(fc.boolean()), message: maybe(text) })),
  outcome: maybe(
    fc.record({ exitCode: maybe(fc.integer()), reason: maybe(text), stderr: maybe(text) }),
  ),
});

test('any task comes back as it was, by way of UTF-8', () => {
  const codec = taskCodec((key) => ({ [config.key]: config })[key]);
  fc.assert(
    fc.property(anyTask, (task) => {
      expect(codec.decode(task.key, Buffer.from(codec.encode(task)).toString())).toEqual(task);
    }),
    { seed: 1, numRuns: 300 },
  );
});
