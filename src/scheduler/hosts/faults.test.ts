import { expect, test } from 'vitest';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import { explainJob } from '../explain/why.ts';
import { MAX_FALSE_STARTS } from '../tasks/false-starts.ts';

const FULL = 'its disk is full';

test('tasks that a sick host could not start cost no attempt, and move at once', async () => {
  const cluster = await simulate({ hosts: [{ name: 'sick' }, { name: 'well' }] });
  cluster.host('sick').fault = FULL;
  cluster.deploy(batch('work', { instances: 30 }));
  cluster.advance(11 * SECOND);
  expect(cluster.tasks('work', 'LOST').length).toBeGreaterThan(0);
  expect(cluster.tasks('work', 'FINISHED')).toMatchObject(
    Array(30).fill({ host: 'well', lineage: { failures: 0 } }),
  );
});

test('a sick host keeps its tasks, takes no more, says why, and comes back', async () => {
  const cluster = await simulate({ hosts: [{ name: 'h' }] });
  cluster.deploy(service('old'));
  cluster.settle();
  cluster.network.setFault(cluster.host('h'), FULL);
  cluster.deploy(service('new'));
  cluster.advance(HOUR);
  expect(cluster.tasks().map(({ status }) => status)).toEqual(['RUNNING', 'PENDING']);
  expect(explainJob(cluster.state, cluster.job('new')).groups).toMatchObject([
    {
      verdict: 'not-now',
      summary: expect.stringContaining('cannot start tasks'),
      reasons: [`Host is closed: ${FULL}`],
    },
  ]);

  cluster.network.setFault(cluster.host('h'), undefined);
  cluster.settle();
  expect(cluster.task('new').status).toBe('RUNNING');
});

test('a sticky instance does not keep to a host that never started it', async () => {
  const cluster = await simulate({ hosts: [{ name: 'sick' }] });
  cluster.host('sick').fault = FULL;
  cluster.deploy(service('db', { sticky: true }));
  cluster.settle();
  cluster.addHost({ name: 'well' });
  cluster.settle();
  expect(cluster.task('db')).toMatchObject({ status: 'RUNNING', host: 'well' });

  cluster.host('well').fault = FULL;
  cluster.network.setFault(cluster.host('sick'), undefined);
  cluster.crashInstance('db', 0);
  cluster.advance(MINUTE);
  expect(cluster.task('db')).toMatchObject({ status: 'PENDING', lineage: { home: 'well' } });
});

test('a registry that is down for minutes costs no attempt; one that stays down does', async () => {
  const cluster = await simulate({ hosts: [{ name: 'h' }] });
  cluster.host('h').reachesRegistry = false;
  cluster.deploy(batch('patient'));
  cluster.advance(5 * MINUTE);
  cluster.host('h').reachesRegistry = true;
  cluster.advance(6 * MINUTE);
  expect(cluster.task('patient')).toMatchObject({ status: 'FINISHED', lineage: { failures: 0 } });

  cluster.host('h').reachesRegistry = false;
  cluster.deploy(batch('mistyped'));
  cluster.advance(2 * HOUR);
  expect(cluster.tasks('mistyped').map(({ status }) => status)).toEqual([
    ...Array(MAX_FALSE_STARTS).fill('LOST'),
    'FAILED',
  ]);
});
