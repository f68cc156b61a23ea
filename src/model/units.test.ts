import fc from 'fast-check';
import { expect, test } from 'vitest';
import { duration, size, thousandths } from './units.ts';

const codecs = { size, duration, thousandths };

test.each([
  ['size', '512M', 512],
  ['size', '512 mb', 512],
  ['size', '1.5GiB', 1536],
  ['size', '1Ti', 2 ** 20],
  ['size', '1KiB', 1],
  ['size', 0, 0],
  ['size', '1.5 GB', 1536],
  ['size', '2Gi', 2048],
  ['size', '.5g', 512],
  ['size', '512\u00a0MB', 512],
  ['duration', '5min', 300_000],
  ['duration', '1 hour 30 minutes', 5_400_000],
  ['duration', '2w', 1_209_600_000],
  ['duration', '1h30m', 5_400_000],
  ['duration', '250ms', 250],
  ['duration', '0.5 s', 500],
  ['thousandths', 0.1, 100],
  ['thousandths', '.5', 500],
  ['thousandths', '250m', 250],
  ['thousandths', 1.001, 1001],
])('%s %j is %d', (kind, typed, amount) => {
  expect(codecs[kind].parse(typed)).toBe(amount);
});

test.each([
  ['size', 512, 'did you mean 512MiB?'],
  ['size', 536870912, 'did you mean 512MiB (536870912 bytes)?'],
  ['size', '4294967296', 'did you mean 4GiB (4294967296 bytes)?'],
  ['size', 4, 'did you mean 4GiB or 4MiB?'],
  ['duration', 30000, 'did you mean 30000ms or 30000s?'],
  ['size', '1,5GiB', 'is not a size'],
  ['size', '-1GiB', 'is not a size'],
  ['size', '2000PiB', 'too large'],
  ['size', '9'.repeat(50), 'too long'],
  ['duration', 30, 'did you mean 30s?'],
  ['duration', '1 month', 'is not a duration'],
  ['duration', '1M', 'is not a duration'],
  ['duration', '1h30', 'is not a duration'],
  ['duration', '1:30', 'is not a duration'],
  ['duration', '1,5h', 'is not a duration'],
  ['duration', '', 'is not a duration'],
  ['duration', '0.2ms', 'finer than a millisecond'],
  ['thousandths', '500M', 'is not an amount'],
  ['thousandths', '50%', 'is not an amount'],
  ['duration', '4000d', 'too long'],
  ['thousandths', 0.0001, 'did you mean 0.001?'],
  ['thousandths', -1, 'is not an amount'],
  ['thousandths', true, 'write it like 2, 0.5 or 500m'],
])('%s %j is refused: %s', (kind, typed, message) => {
  expect(codecs[kind].safeParse(typed).error.issues[0].message).toContain(message);
});

test.each(Object.entries(codecs))('a %s that is written reads back the same', (_, codec) => {
  const amounts = fc.oneof(
    fc.nat(),
    fc.nat(10_000).map((n) => n * 256),
  );
  fc.assert(
    fc.property(amounts, (n) => codec.parse(codec.encode(n)) === n),
    { seed: 1 },
  );
});
