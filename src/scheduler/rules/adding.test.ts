/** A rule is one file and one line: all that decides or explains follows the list, as this added one shows. */
import { afterAll, expect, test } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, preferred, run, victimNames } from '../../../test/simulation/stories.ts';
import { HOUR } from '../../model/clock.ts';
import { explainJob } from '../explain/why.ts';
import { unmetRules } from '../hosts/misplaced.ts';
import { PASS } from './rule.ts';
import { RULES } from './rules.ts';

RULES.splice(-1, 0, {
  code: 'HEADROOM',
  liftedBy: ['room'],
  wants: (spec, need) => (spec.kind === 'batch' ? need.cpu : undefined),
  check: (cpu, { room }) => (room.cpu - cpu < 500 ? [{ code: 'HEADROOM' }] : PASS),
  reason: () => 'Too little CPU would be left',
  detail: () => 'it would have less than half a core free',
  score: () => 500,
});
afterAll(() => void RULES.splice(-2, 1));

const low = (name, cpu) => service(name, cores(cpu));
const why = (cluster, job) => explainJob(cluster.state, cluster.job(job)).groups[0];

test('a task waits for it, is told why, and is woken', async () => {
  const cluster = await simulate();
  run(cluster, batch('first', cores(2)), batch('second', cores(2)));
  expect(why(cluster, 'second').reasons).toEqual(['Too little CPU would be left']);
  expect(unmetRules(cluster.state, cluster.task('first'))).toEqual([]);

  cluster.advance(11_000);
  expect(cluster.task('second').status).toBe('RUNNING');
});

test('why names it where no host could ever satisfy it', async () => {
  const cluster = await simulate();
  run(cluster, batch('whole', cores(4)));

  expect(why(cluster, 'whole').summary).toMatch(/Waiting will not help.*Too little CPU/);
});

test.for([
  { who: 'for its sake alone', jobs: [preferred('keep', 2), low('a', 1)], victims: ['a'] },
  {
    who: 'one more for its sake',
    jobs: [preferred('keep', 2), low('a', 1), low('b', 1)],
    victims: ['a', 'b'],
  },
  {
    who: 'nobody where that would not satisfy it',
    jobs: [preferred('keep', 3), low('a', 1)],
    victims: [],
  },
])('preemption stops $who', async ({ jobs, victims }) => {
  const cluster = await simulate();
  run(cluster, ...jobs, batch('urgent', cores(1, { tier: 'preferred', command: 'serve' })));
  cluster.advance(HOUR);

  expect(victimNames(cluster)).toEqual(victims);
  expect(hostsOf(cluster, 'urgent')).toHaveLength(victims.length > 0 ? 1 : 0);
});
