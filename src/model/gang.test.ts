import { expect, test } from 'vitest';
import { fieldName } from './errors.ts';
import { MAX_GANG_SIZE } from './gang.ts';
import { parseJob } from './job-schema.ts';

function mistakesIn(fields: object): string[] {
  const parsed = parseJob({
    role: 'ml',
    name: 'a',
    kind: 'batch',
    command: 'a',
    gang: true,
    ...fields,
  });
  if ('job' in parsed) return [];
  return parsed.mistakes.map(({ path, message }) => `${fieldName(path)}: ${message}`);
}

test.each([
  [{ kind: 'service' }, /^gang: a service job replaces its tasks one by one/],
  [{ sticky: true }, /^sticky: /],
  [{ instances: 2, sla: { count: 1 } }, /^sla: /],
  [{ instances: MAX_GANG_SIZE + 1 }, /^instances: a gang has at most/],
  [{ gang: 'rack' }, /^gang: write true, or \{ within: rack \}/],
  [{ gang: { in: 'rack' } }, /^gang.*within/],
])('%j is refused beside gang', (fields, words) => {
  expect(mistakesIn(fields)).toEqual([expect.stringMatching(words)]);
});

test('gang: false asks for nothing', () => {
  expect(mistakesIn({ kind: 'service', gang: false, sticky: true })).toEqual([]);
});

test('the IPv4 addresses of the largest gang fit in one variable', () => {
  expect(`BOREAL_PEERS=${'255.255.255.255,'.repeat(MAX_GANG_SIZE)}`.length).toBeLessThan(2 ** 17);
});
