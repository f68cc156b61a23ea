/** Pitfall 15: a task leaves discovery when it leaves RUNNING, and is told to stop a while later. */
import { expect, test } from 'vitest';
import { drain, roll, web } from '../../../test/simulation/changing.ts';
import { preferred, run } from '../../../test/simulation/stories.ts';
import { running } from '../../../test/simulation/telling.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { isStopping } from '../../model/status.ts';
import { eventsOf } from '../../model/task.ts';
import { restartJob, stopJob } from '../controllers/changes.ts';

const LISTED = { ports: ['http'] };
const SLOWLY = { ...LISTED, stop: { withdraw: '40s' } };

/** Seconds from the first task's withdrawal to the first kill. */
function pauseIn(cluster) {
  cluster.until(() => cluster.commanded('kill').length > 0);
  const withdrawal = eventsOf(cluster.tasks('web')[0]).find(({ status }) => isStopping(status));
  return Math.round((cluster.commanded('kill')[0].atMs - withdrawal.atMs) / SECOND);
}

test.for([
  ['a service with a port', LISTED, 2],
  ['one that asks for longer', SLOWLY, 40],
  ['one that asks for none', { ...LISTED, stop: { withdraw: '0s' } }, 0],
  ['one with no port', {}, 0],
  ['a batch job', { ...LISTED, kind: 'batch' }, 0],
  ['a task that is still starting', { ...LISTED, env: { START_MS: '9000' } }, 0],
])('the pause of %s', async ([, fields, seconds]) => {
  const cluster = await running(web(1, fields));
  cluster.change('web', stopJob);
  expect(pauseIn(cluster)).toBe(seconds);
});

test.for(
  Object.entries({
    'an update': (cluster) => roll(cluster, web(2)),
    'a restart': (cluster) => cluster.change('web', restartJob),
    'a forced drain': (cluster) => drain(cluster, 'host-0', 0),
    preemption: (cluster) => run(cluster, preferred('big', 4)),
  }),
)('%s pauses too', async ([, stop]) => {
  const cluster = await running(web(1, SLOWLY));
  stop(cluster);
  expect(pauseIn(cluster)).toBe(40);
});

test('neither a second stop nor word from the host cuts it short', async () => {
  const cluster = await running(web(1, SLOWLY));
  cluster.change('web', restartJob);
  cluster.advance(10 * SECOND);
  const say = () => cluster.host('host-0').setReady(cluster.task('web').id, true);
  say();
  cluster.advance(10 * SECOND);
  cluster.change('web', stopJob);
  cluster.advance(10 * SECOND);
  say();
  expect(pauseIn(cluster)).toBe(40);
});

test('it starts again after the server was down, since clients could learn nothing meanwhile', async () => {
  const cluster = await running(web(1, SLOWLY));
  cluster.change('web', stopJob);
  cluster.settle();
  await cluster.crash({ downMs: HOUR });
  expect(pauseIn(cluster)).toBe(3640);
});

test('a kill that is lost after it is repeated', async () => {
  const cluster = await running(web(1, LISTED));
  cluster.host('host-0').ignores = () => cluster.commanded('kill').length === 1;
  cluster.change('web', stopJob);
  cluster.advance(MINUTE);
  expect([cluster.task('web').status, cluster.commanded('kill').length]).toEqual(['KILLED', 2]);
});
