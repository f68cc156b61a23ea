import { expect, test } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { predictionView } from '../../cli/views/prediction.ts';
import { HOUR, MINUTE } from '../../model/clock.ts';
import { question } from '../../protocol/simulation.ts';
import { snapshotOf } from '../operations/simulation.ts';
import { predict } from './predict.ts';

const ask = (cluster, asked) => predict(snapshotOf(cluster.state), question.parse(asked));
/** Each instance takes a whole host. */
const work = (name, instances, fields = {}) =>
  batch(name, { command: 'work', instances, resources: { cpu: 4 }, ...fields });

async function site(hosts, ...jobs) {
  const cluster = await simulate({ hosts });
  for (const job of jobs) {
    cluster.deploy(job);
    cluster.settle();
  }
  return cluster;
}

test('a submitted job starts when the tasks before it end, as long as they took before', async () => {
  const cluster = await site(1, work('sweep', 6, { command: 'sleep 3600' }));
  cluster.advance(5.5 * HOUR);
  const answer = await ask(cluster, { jobs: [work('next', 1, { role: 'ml' })] });
  expect(answer).toMatchObject({
    summary: '1 task waits up to 30m for room, 1 task starts.',
    harmless: false,
    waiting: [],
    starts: [{ job: 'ml/devel/next' }],
  });
  expect(answer.starts[0].afterMs / MINUTE).toBeCloseTo(30, 0);
});

test('a task with no estimate does not end, and the answer says so', async () => {
  const cluster = await site(1, work('mystery', 1));
  const { waiting, assumptions } = await ask(cluster, { jobs: [work('next', 1)] });
  expect(waiting).toMatchObject([{ job: 'www/devel/next' }]);
  expect(assumptions.join()).toContain('Nothing tells how long www/devel/mystery will run');
});

test('work that was waiting anyway starts in turn, and is no harm', async () => {
  const cluster = await site(1, work('sweep', 3, { timeLimit: '3h' }));
  const { harmless, starts, after } = await ask(cluster, {});
  expect({ harmless, waiting: after.waiting }).toEqual({ harmless: true, waiting: 0 });
  expect(starts.map(({ instance }) => instance)).toEqual([1, 2]);
  expect(starts[1].afterMs).toBeGreaterThan(starts[0].afterMs);
});

test('ends are not followed for what can never fit, or for a question about room', async () => {
  const never = service('never', { resources: { cpu: 64 } });
  const cluster = await site(1, work('long', 1, { timeLimit: '3h' }), never);
  expect((await ask(cluster, {})).after.tasks).toBe(1);
  const { fit } = await ask(cluster, { jobs: [work('next', 1)], fit: { job: 'long' } });
  expect(fit?.count).toBe(0);
});

test('an end beyond the horizon leaves the work waiting, and the answer says so', async () => {
  const cluster = await site(1, work('long', 1, { timeLimit: '60d' }));
  const { waiting, assumptions, settledAfterMs } = await ask(cluster, { jobs: [work('next', 1)] });
  expect(waiting).toHaveLength(1);
  expect(settledAfterMs).not.toBeNull();
  expect(assumptions.join()).toContain('No task ends after 6 days');
});

test('a gang that loses a host waits for room as a whole', async () => {
  const gang = work('train', 2, { gang: true });
  const cluster = await site(3, gang, work('other', 1, { role: 'ml', timeLimit: '3h' }));
  const answer = await ask(cluster, { fail: [cluster.task('train').host] });
  expect(answer.departures).toMatchObject([
    { gang: true, cause: 'failure', outcome: 'moves' },
    { gang: true, cause: 'gang', outcome: 'moves' },
  ]);
  expect(answer.totals.delayed).toBe(2);
  expect(predictionView(answer).join('\n')).toMatch(/train \(gang of 2\) .* failure\n/);
});

test('gangs are counted and packed whole', async () => {
  const hosts = 'aaabbbcc'.split('').map((rack) => ({ attributes: { rack: [rack] } }));
  const gang = work('train', 2, { gang: { within: 'rack' } });
  const cluster = await site(hosts);
  expect((await ask(cluster, { fit: { spec: gang } })).fit).toMatchObject({ count: 8, gangs: 3 });
  const { fewestHosts } = await ask(cluster, { jobs: [gang], fewestHosts: true });
  expect(fewestHosts).toMatchObject({ count: 2, unplaced: 0 });
});
