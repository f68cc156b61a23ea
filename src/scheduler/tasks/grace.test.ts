/** No other limit cuts short the grace of a health check, or of a stop. */
import { expect, test } from 'vitest';
import { drain, releases, roll, updateOf, web } from '../../../test/simulation/changing.ts';
import { cores } from '../../../test/simulation/stories.ts';
import { running, statusesOf } from '../../../test/simulation/telling.ts';
import { DAY, HOUR, MINUTE } from '../../model/clock.ts';
import { changeStatus } from './lifecycle.ts';

const healthCheck = { command: 'true', grace: '30m' };
const startsIn = (ms: number, more = {}) => ({
  healthCheck,
  env: { START_MS: String(ms) },
  ...more,
});

test.for([11, 16, 29])('an update waits for a start of %i minutes', async (minutes) => {
  const cluster = await running(web(1));
  roll(cluster, web(2, startsIn(minutes * MINUTE)));
  cluster.advance(HOUR);

  expect([updateOf(cluster).status, releases(cluster)]).toEqual(['ROLLED_FORWARD', '2']);
  expect(statusesOf(cluster, 'web')).toEqual(['KILLED', 'RUNNING']);
});

test('a start within the grace outlasts tasks.startTimeout, in a drain too', async () => {
  const cluster = await running(web(1, startsIn(16 * MINUTE)), { hosts: 2 });
  cluster.advance(HOUR);
  expect(statusesOf(cluster, 'web')).toEqual(['RUNNING']);

  drain(cluster, cluster.task('web').host);
  cluster.advance(HOUR);
  expect(statusesOf(cluster, 'web')).toEqual(['KILLED', 'RUNNING']);
});

test('a task that never starts is still given up, once the grace and the timeout are over', async () => {
  const cluster = await running(web(1, startsIn(DAY)));
  cluster.advance(45 * MINUTE);
  expect(statusesOf(cluster, 'web')).toEqual(['STARTING']);

  cluster.advance(2 * MINUTE);
  expect(statusesOf(cluster, 'web')).toEqual(['LOST', 'STARTING']);
});

test.for(['fails', 'is restarted'])(
  'after a task that %s, the next has a whole grace',
  async (how) => {
    const cluster = await running(web(1));
    roll(cluster, web(2, startsIn(29 * MINUTE, { update: { maxInstanceFailures: 1 } })));
    cluster.advance(25 * MINUTE);
    const [first] = cluster.tasks('web', 'STARTING');
    if (how === 'fails') cluster.host('host-0').end(first.id, { state: 'TASK_FAILED' });
    else cluster.write((state) => changeStatus(state, first, 'RESTARTING'));
    cluster.advance(HOUR);

    expect([updateOf(cluster).status, releases(cluster)]).toEqual(['ROLLED_FORWARD', '2']);
  },
);

test('a grace does not put off the deadline of a task that has no host', async () => {
  const cluster = await running(web(1));
  roll(cluster, web(2, cores(5, { healthCheck, update: { surge: true } })));
  cluster.advance(11 * MINUTE);

  expect(updateOf(cluster).status).toBe('ROLLED_BACK');
});

test('an update ends though its deadline is so long that each task times out first', async () => {
  const cluster = await running(web(1));
  roll(cluster, web(2, startsIn(DAY, { update: { deadline: '1h' } })));
  cluster.advance(5 * HOUR);

  expect([updateOf(cluster).status, releases(cluster)]).toEqual(['ROLLED_BACK', '1']);
});

test('an update and a drain wait for the whole of a long stop', async () => {
  const slow = { stop: { grace: '1h' }, env: { STOP_MS: String(59 * MINUTE) } };
  const cluster = await running(web(1, slow), { hosts: 2 });
  roll(cluster, web(2, slow));
  cluster.advance(2 * HOUR);
  drain(cluster, cluster.tasks('web', 'RUNNING')[0].host);
  cluster.advance(2 * HOUR);

  expect(updateOf(cluster).status).toBe('ROLLED_FORWARD');
  expect(statusesOf(cluster, 'web')).toEqual(['KILLED', 'KILLED', 'RUNNING']);
});
