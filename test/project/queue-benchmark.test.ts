import { expect, test } from 'vitest';
import { parseLog } from '../../bench/queue/swf.ts';
import { measureQueue } from '../../bench/scenarios/queue.ts';

function record({
  submit = 0,
  run = 100,
  given = 1,
  asked = -1,
  limit = -1,
  status = 1,
  user = 1,
}) {
  return ` 1 ${submit} 0\t${run} ${given} -1 -1 ${asked} ${limit} -1 ${status} ${user} 1 -1 -1 -1 -1 -1`;
}

const logOf = (records: Parameters<typeof record>[0][], processors = 4) =>
  parseLog(records.map(record).join('\n'), processors);

test('a log is read past its comments, blank lines and line ends, and put in order', () => {
  const lines = [
    '\uFEFF; MaxProcs: 4',
    '',
    record({ submit: 9.5 }),
    `${record({ user: -1 })} ; odd`,
  ];
  const { jobs } = parseLog(lines.join('\r\n'), 4);
  expect(jobs).toEqual([
    { line: 4, submitMs: 0, runMs: 100_000, limitMs: undefined, processors: 1, user: undefined },
    { line: 3, submitMs: 9500, runMs: 100_000, limitMs: undefined, processors: 1, user: 1 },
  ]);
});

test('what was asked for counts, and a run ends at its limit', () => {
  const { jobs } = logOf([{ given: 4, asked: 3, limit: 60 }, { run: 0, limit: 0 }, { status: 5 }]);
  expect(jobs).toMatchObject([
    { processors: 3, runMs: 60_000, limitMs: 60_000 },
    { runMs: 0, limitMs: undefined },
    { runMs: 100_000 },
  ]);
});

test('records that cannot be replayed are counted by the reason', () => {
  const { jobs, skipped } = logOf([
    { status: 5, run: -1, given: -1, asked: 2 },
    { status: 5, run: 0 },
    { status: 2 },
    { run: -1 },
    { submit: -1 },
    { given: 0 },
    { given: 5 },
  ]);
  expect(jobs).toEqual([]);
  expect(Object.fromEntries(skipped)).toEqual({
    'cancelled before it ran': 2,
    'a part of another record': 1,
    'no run time': 1,
    'no submit time': 1,
    'no processors': 1,
    'over 4 processors': 1,
  });
});

test('a file of another kind is refused with the line', () => {
  expect(() => parseLog(';\nname,cpu', 4)).toThrow('line 2 has 1 of the 18 fields');
  expect(() => parseLog(record({}).replace('100', 'long'), 4)).toThrow('field 4: long is not');
});

test('a job waits for the one that has every host, which runs to its limit', async () => {
  const { jobs } = logOf([
    { given: 3, run: 500, limit: 100 },
    { submit: 20, given: 1, run: 20, user: 2 },
    { submit: 150, run: 0, user: -1 },
  ]);
  const { result, utilisation, forecasts } = await measureQueue(jobs, { hosts: 2, cores: 2 });
  expect(result).toMatchObject({ jobs: 3, meanWait: 27, longestWait: 80, stopped: 0 });
  expect(result.boundedSlowdown).toBeCloseTo((1 + 5 + 1) / 3, 1);
  expect(utilisation).toBeCloseTo(220 / 300, 2);
  expect(forecasts).toMatchObject({ seen: 1, unknown: 0, promised: 1, broken: [] });
});
