import { setImmediate } from 'node:timers';
import { expect, test } from 'vitest';
import { Readers } from './readers.ts';

test('other work goes on between slices, which count what readers do with their results', async () => {
  let elapsedMs = 0;
  const clock = { elapsed: () => elapsedMs, soon: (run) => void setImmediate(run) };
  const readers = new Readers(clock, { maxReaders: 0, heartbeatMs: 0 });
  const served = [];
  let round = 0;
  const otherWork = () => {
    round++;
    if (served.length < 7) setImmediate(otherWork);
  };
  setImmediate(otherWork);

  await Promise.all(
    Array.from({ length: 7 }, async (_, reader) => {
      await readers.inTurn(() => served.push([reader, round]));
      elapsedMs += 1;
    }),
  );
  expect(served.map(([reader]) => reader)).toEqual([0, 1, 2, 3, 4, 5, 6]);
  expect(served.map(([, at]) => at)).toEqual([1, 2, 2, 3, 3, 4, 4]);
});
