import { expect, test } from 'vitest';
import { withoutCases } from '../../bench/hostile/cases.ts';
import { CASES } from '../../bench/scenarios/hostile.ts';

test('the hostile benchmark has a case for every route, and for each of Aurora’s methods', async () => {
  expect(await withoutCases(CASES)).toEqual([]);
  expect(await withoutCases({})).toEqual(
    expect.arrayContaining(['POST /v1/plan', 'aurora getJobs']),
  );
});
