import fc from 'fast-check';
import { expect, test } from 'vitest';
import { HOUR } from '../../model/clock.ts';
import { parseJob } from '../../model/job-schema.ts';
import { afterRun, nextStep } from './next-step.ts';

const exit = (exitCode) => ({ kind: 'exited', exitCode });

test('the wait doubles up to its maximum, with no cap on runs', () => {
  const process = { maxFailures: -1, backoff: { initial: 100, max: 500 } };
  let state = {};
  const delays = Array.from(
    { length: 200 },
    () => (state = afterRun(process, state, exit(1), 0)).retry.atMs,
  );
  expect(delays.slice(0, 5)).toEqual([100, 200, 400, 500, 500]);
  expect(state.result).toBeUndefined();
});

test('a long run clears the failures of a daemon, and of nothing else', () => {
  const state = { failures: 1, running: { sinceMs: 0 }, retry: { delayMs: 8000 } };
  expect(afterRun({ maxFailures: 2, daemon: true }, state, exit(1), HOUR)).toMatchObject({
    failures: 1,
    retry: { delayMs: 1000 },
  });
  expect(afterRun({ maxFailures: 2 }, state, exit(1), HOUR).result).toBe('failed');
});

test('any valid set of processes keeps its order and its limit, and comes to a verdict', () => {
  const process = fc.record({
    waitsFor: fc.array(fc.nat(), { maxLength: 2 }),
    ephemeral: fc.boolean(),
    maxFailures: fc.integer({ min: 1, max: 3 }),
  });
  const limits = fc.record({
    maxFailedProcesses: fc.constantFrom(-1, 1, 2),
    maxConcurrentProcesses: fc.integer({ min: 1, max: 3 }),
  });
  const drafts = fc.array(process, { minLength: 1, maxLength: 6 });
  const property = fc.property(
    drafts,
    limits,
    fc.infiniteStream(fc.nat()),
    (drafts, limits, dice) => {
      const processes = drafts.map(({ waitsFor, ...rest }, i) => ({
        name: `p${i}`,
        command: 'true',
        after: i === 0 ? [] : waitsFor.map((n) => `p${n % i}`),
        ...rest,
      }));
      const { job } = parseJob({ role: 'r', name: 'n', processes, ...limits });
      fc.pre(job !== undefined);
      const states = processes.map(() => ({}));
      for (let nowMs = 0; ; ) {
        const step = nextStep(job, states, 'ordinary', nowMs);
        const running = [...states.keys()].filter((i) => states[i].running);
        if (step.kind === 'start') {
          expect(running.length).toBeLessThan(limits.maxConcurrentProcesses);
          for (const name of processes[step.index].after)
            expect(states[name[1]].result).toBe('finished');
          states[step.index] = { ...states[step.index], running: { sinceMs: nowMs } };
        } else if (step.kind === 'failed') return states[step.culprit].result === 'failed';
        else if (step.kind === 'finished') {
          return processes.every(({ ephemeral }, i) => ephemeral || states[i].result);
        } else if (running.length > 0) {
          const i = running[dice.next().value % running.length];
          states[i] = afterRun(job.processes[i], states[i], exit(dice.next().value % 2), nowMs);
        } else {
          expect(step.untilMs).toBeLessThan(Infinity);
          nowMs = step.untilMs;
        }
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});
