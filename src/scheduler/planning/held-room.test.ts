/** An instance keeps its room between its tasks, on a full cluster where another role waits. */
import { expect, test, vi } from 'vitest';
import { CRASHES, drain, outcome, releases, roll, web } from '../../../test/simulation/changing.ts';
import { batch, service, simulate } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, preferred, run, victimsIn } from '../../../test/simulation/stories.ts';
import { running } from '../../../test/simulation/telling.ts';
import { MINUTE, SECOND } from '../../model/clock.ts';
import { stopJob } from '../controllers/changes.ts';
import { explainJob } from '../explain/why.ts';

const holds = (cluster) => cluster.state.tables.holds.all();
const rivals = (cluster) => cluster.runningInstances('rival').length;

async function full(job, rival = cores(1), host = {}) {
  const cluster = await running(job, { hosts: [host] });
  run(cluster, service('rival', { role: 'ads', instances: 4, ...rival }));
  return cluster;
}

test('a service whose tasks each exit once gets all of its instances back', async () => {
  const cluster = await full(web(1, cores(1, { instances: 4 })));
  for (let i = 0; i < 4; i++) cluster.crashInstance('web', i);
  cluster.advance(MINUTE);

  expect([releases(cluster), rivals(cluster), holds(cluster)]).toEqual(['1 1 1 1', 0, []]);
  expect(cluster.runningInstances('web')).toEqual([0, 1, 2, 3]);
});

test('the successors of tasks that end together share one ranking of the hosts', async () => {
  const job = service('web', { instances: 6, command: 'sleep 600' });
  const cluster = await simulate({ hosts: 3 });
  run(cluster, job);
  const passes = vi.spyOn(cluster.state.scorer, 'costOf');
  cluster.advance(11 * MINUTE);

  expect([cluster.launchCount('web'), holds(cluster)]).toEqual([12, []]);
  expect(passes.mock.calls.length).toBeLessThan(4);
});

test('the hold outlasts a crash of the server', async () => {
  const cluster = await full(web(1, cores(4)));
  cluster.crashInstance('web', 0);
  cluster.settle();
  await cluster.crash({ downMs: 5 * SECOND });
  cluster.advance(MINUTE);

  expect([cluster.task('web').status, rivals(cluster)]).toEqual(['RUNNING', 0]);
});

test.for([
  ['as large', 1],
  ['smaller', 0.25],
])('the rollback of a bad release that is %s has all of its room', async ([, cpu]) => {
  const cluster = await full(web(1, cores(1, { instances: 4 })), cores(0.5));
  roll(cluster, web(2, cores(cpu, { instances: 4, ...CRASHES })));

  expect([outcome(cluster), rivals(cluster), holds(cluster)]).toEqual(['ROLLED_BACK', 0, []]);
  expect(cluster.runningInstances('web')).toEqual([0, 1, 2, 3]);
});

test('what a good release no longer needs is given up when its update ends', async () => {
  const cluster = await full(web(1, cores(1, { instances: 4 })));
  roll(cluster, web(2, cores(0.5, { instances: 4 })));
  cluster.until(() => releases(cluster) === '2 2 2 2');
  expect(rivals(cluster)).toBe(0);

  expect([outcome(cluster), rivals(cluster), holds(cluster)]).toEqual(['ROLLED_FORWARD', 2, []]);
});

test('two instances on one host keep their GPUs, and a third device stays in use', async () => {
  const gpu = { resources: { cpu: 0.1, gpu: 1 } };
  const cluster = await running(web(1, { ...gpu, instances: 2 }), {
    hosts: [{ resources: { gpu: 3000 } }],
  });
  for (const i of [0, 1]) cluster.crashInstance('web', i);
  run(cluster, service('rival', { role: 'ads', instances: 3, ...gpu }));
  expect(rivals(cluster)).toBe(1);

  cluster.advance(MINUTE);
  expect([cluster.runningInstances('web'), rivals(cluster)]).toEqual([[0, 1], 1]);
});

test('a batch task keeps its room for a retry, and not once it has run out of them', async () => {
  const cluster = await full(
    batch('job', cores(4, { command: 'sleep 5; exit 1', maxFailures: 2 })),
  );
  cluster.until(() => cluster.tasks('job', 'FAILED').length === 1);
  cluster.advance(3 * SECOND);
  expect([cluster.task('job').status, rivals(cluster)]).toEqual(['RUNNING', 0]);

  cluster.advance(MINUTE);
  expect(rivals(cluster)).toBe(4);
});

test('a long crash loop gives the room up', async () => {
  const cluster = await full(web(1, cores(4, CRASHES)));
  const tookMs = cluster.until(() => rivals(cluster) === 4);

  expect(tookMs).toBeGreaterThan(15 * SECOND);
  expect(tookMs).toBeLessThan(3 * MINUTE);
});

test('a stop or a drain releases it at once', async () => {
  const cluster = await full(web(1, cores(2, { instances: 2 })));
  for (const i of [0, 1]) cluster.crashInstance('web', i);
  cluster.settle();
  cluster.change('web', stopJob, [{ first: 0, last: 0 }]);
  cluster.settle();
  expect([rivals(cluster), holds(cluster).length]).toEqual([2, 1]);

  drain(cluster, 'host-0');
  expect(holds(cluster)).toEqual([]);
});

test('more important work takes held room before it stops anyone, and only what it needs', async () => {
  const settings = { preemptionDelayMs: 0, flappingPenalty: { initialMs: 20_000, maxMs: 20_000 } };
  const cluster = await running(web(1, cores(1, { instances: 4 })), { settings });
  for (const i of [0, 1]) cluster.crashInstance('web', i);
  cluster.settle();
  run(cluster, preferred('api', 1));

  expect([cluster.task('api').status, victimsIn(cluster)]).toEqual(['RUNNING', []]);
  expect(holds(cluster)).toHaveLength(1);
});

test('a larger release counts its own room when it preempts', async () => {
  const cluster = await running(web(1, cores(2, { tier: 'preferred' })));
  run(cluster, service('lesser', cores(1, { instances: 2 })));
  roll(cluster, web(2, cores(3, { tier: 'preferred' })));

  expect([outcome(cluster), victimsIn(cluster).length]).toEqual(['ROLLED_FORWARD', 1]);
});

test('a retry goes to a host where the job has not just failed', async () => {
  const cluster = await simulate({ hosts: 3 });
  run(cluster, batch('job', { command: 'sleep 1; exit 1', maxFailures: 4 }));
  cluster.advance(5 * MINUTE);
  const hosts = cluster.tasks('job').map(({ host }) => host);

  expect(new Set(hosts.slice(0, 3)).size).toBe(3);
  expect(hosts[3]).not.toBe(hosts[2]);
});

test('a host is avoided for ten minutes, and only by the release that failed there', async () => {
  const cluster = await running(batch('job', { command: 'sleep 1; exit 1' }), { hosts: 2 });
  cluster.advance(MINUTE);
  const { failures } = cluster.state;
  const { config } = cluster.job('job');
  expect(failures.hostsOf(config, cluster.nowMs)).toEqual(['host-0']);
  expect(failures.hostsOf(config, cluster.nowMs + 10 * MINUTE)).toEqual([]);

  run(cluster, batch('job', { command: 'serve' }));
  expect(hostsOf(cluster, 'job')).toEqual(['host-0']);
});

const AHEAD = [
  ['a system job', service('other', cores(0.5, { role: 'ops', kind: 'system' }))],
  ['a gathering', service('other', cores(2, { role: 'ops' }))],
];

async function behind(other) {
  const cluster = await running(web(1, cores(1, { instances: 2 })));
  run(cluster, batch('long', cores(2, { command: 'serve' })), other);
  cluster.advance(cluster.state.settings.gatherDelayMs * 2);
  return cluster;
}

test.for(AHEAD)('an instance gets its room back though %s waits there', async ([, other]) => {
  const cluster = await behind(other);
  cluster.crashInstance('web', 0);
  cluster.advance(MINUTE);

  expect(cluster.runningInstances('web')).toEqual([0, 1]);
});

test.for(AHEAD)('an update goes on though %s waits there', async ([, other]) => {
  const cluster = await behind(other);
  roll(cluster, web(2, cores(1, { instances: 2 })));
  cluster.advance(10 * MINUTE);

  expect(releases(cluster)).toBe('2 2');
  expect(cluster.runningInstances('web')).toEqual([0, 1]);
});

test('why names held room, to other jobs and to its owner', async () => {
  const cluster = await running(web(1, cores(2)));
  run(cluster, batch('long', cores(2, { command: 'serve' })), service('rival', cores(1)));
  cluster.crashInstance('web', 0);
  cluster.settle();
  const why = (job) => explainJob(cluster.state, cluster.job(job)).groups[0];
  expect(why('rival').vetoes[0].detail).toContain(`held for ${cluster.job('web').name}`);

  roll(cluster, web(2, cores(3)));
  cluster.advance(20 * SECOND);
  expect(why('web').waitingOn).toMatchObject([{ kind: 'held', host: 'host-0' }]);
});

test('after a mass exit every instance is back, though its holds take many steps', async () => {
  const cluster = await running(web(1, cores(1, { instances: 120 })), { hosts: 30 });
  run(cluster, service('rival', { role: 'ads', instances: 4, ...cores(1) }));
  for (let i = 0; i < 120; i++) cluster.crashInstance('web', i);
  cluster.advance(5 * SECOND);

  expect([cluster.runningInstances('web').length, rivals(cluster)]).toEqual([120, 0]);
});
