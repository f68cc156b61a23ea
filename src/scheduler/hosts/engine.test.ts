import { expect, test } from 'vitest';
import { service, simulate } from '../../../test/simulation/cluster.ts';
import { running } from '../../../test/simulation/telling.ts';
import { HOUR, SECOND } from '../../model/clock.ts';
import { NO_RESOURCES } from '../../model/resources.ts';
import { explainJob } from '../explain/why.ts';
import { drainHost } from './modes.ts';

const withheld = (resources, ports = []) => ({
  resources: { ...NO_RESOURCES, ...resources },
  revocableCpu: 0,
  ports,
});

test('while the engine is out of reach no host times out, and why names the cause', async () => {
  const cluster = await running(service('web'), { hosts: 2 });
  const before = cluster.task('web');
  const { listener } = cluster.scheduler;
  listener.engineDown('The engine refuses our token.');
  cluster.deploy(service('more'));
  cluster.advance(HOUR);
  expect(cluster.task('web')).toBe(before);
  expect(explainJob(cluster.state, cluster.job('more')).groups).toMatchObject([
    { verdict: 'not-now', summary: 'The engine refuses our token.' },
  ]);

  listener.engineUp();
  cluster.advance(59 * SECOND);
  expect(cluster.task('web')).toBe(before);
  cluster.advance(2 * SECOND);
  expect(cluster.task('web').status).toBe('PARTITIONED');
});

test.each([
  ['CPU', { resources: { cpu: 2 } }, withheld({ cpu: 2500 })],
  ['GPU', { resources: { gpu: 2 } }, withheld({ gpu: 1000 })],
])('%s that others have is not given out until they give it back', async (label, fields, taken) => {
  const cluster = await simulate({ hosts: [{ name: 'h', resources: { gpu: 2000 } }] });
  cluster.scheduler.listener.withhold('h', taken);
  cluster.deploy(service('web', fields));
  cluster.advance(SECOND);
  const [{ reasons }] = explainJob(cluster.state, cluster.job('web')).groups;
  expect(reasons).toEqual([`Insufficient: ${label}`]);

  cluster.scheduler.listener.withhold('h', withheld({}));
  cluster.advance(SECOND);
  expect(cluster.task('web').status).toBe('RUNNING');
});

test('ports that others have are passed over', async () => {
  const cluster = await simulate({ hosts: [{ name: 'h', ports: { first: 1, last: 3 } }] });
  cluster.scheduler.listener.withhold('h', withheld({}, [1, 3, 80, 443]));
  cluster.deploy(service('web', { ports: ['http'] }));
  cluster.advance(SECOND);
  expect(cluster.task('web').ports).toEqual([2]);
});

test('a task waits for room that the driver has yet to secure, and why says that it fits', async () => {
  const cluster = await simulate({ hosts: [{ name: 'h' }] });
  const told = [];
  let inHand = false;
  Object.assign(cluster.state.driver, { secure: () => inHand, want: (now) => told.push(now) });
  cluster.deploy(service('web'));
  cluster.advance(SECOND);
  expect(explainJob(cluster.state, cluster.job('web')).groups).toMatchObject([{ verdict: 'fits' }]);

  inHand = true;
  cluster.scheduler.listener.secured('h');
  cluster.advance(SECOND);
  expect(cluster.task('web').status).toBe('RUNNING');
  expect(told.map(({ waiting }) => waiting)).toEqual([true, false]);
});

test("an engine takes back its own drain, but not an operator's", async () => {
  const cluster = await simulate({ hosts: [{ name: 'h' }] });
  const { ledger, store } = cluster.state;
  const after = (mode) => {
    cluster.scheduler.listener.maintain('h', mode);
    return ledger.host('h').host.mode;
  };
  expect(['SCHEDULED', 'DRAINING', 'NONE'].map(after)).toEqual(['SCHEDULED', 'DRAINED', 'NONE']);
  store.transact(() => drainHost(cluster.state, ledger.host('h')));
  expect(['SCHEDULED', 'DRAINING', 'NONE'].map(after)).toEqual(['DRAINED', 'DRAINED', 'DRAINED']);
});
