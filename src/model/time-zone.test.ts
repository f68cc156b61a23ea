import { expect, test } from 'vitest';
import { parseJob, writeJob } from './job-schema.ts';
import { nextTickMs } from './schedule.ts';

const REPORT = { role: 'www', name: 'report', command: 'x', kind: 'cron', schedule: '0 9 * * *' };

test.for(['BST', 'bst', 'IST', 'CST', 'EST', 'PST', 'CET', 'AST'])(
  '%s is ambiguous, and refused',
  (timeZone) => {
    expect(parseJob({ ...REPORT, timeZone }).mistakes).toEqual([
      { path: ['timeZone'], message: expect.stringMatching(/abbreviation.*give an IANA name/) },
    ]);
  },
);

test.for(['UTC', 'GMT', 'Europe/London', 'US/Eastern', 'Japan', 'EST5EDT', 'Etc/GMT-2'])(
  '%s means one thing',
  (timeZone) => {
    expect(parseJob({ ...REPORT, timeZone }).job).toMatchObject({ timeZone });
  },
);

test('a job that is stored with an abbreviation is still shown, and keeps its times', () => {
  const stored = { ...parseJob(REPORT).job, timeZone: 'BST' };
  expect(writeJob(stored)).toMatchObject({ timeZone: 'BST' });
  expect(nextTickMs(stored, Date.UTC(2030, 0, 1))).toBe(Date.UTC(2030, 0, 1, 3));
});
