/** A system job reaches every host. */
import { expect, test } from 'vitest';
import { outcome, roll, watchServing, web } from '../../../test/simulation/changing.ts';
import { batch, service, simulate, specOf } from '../../../test/simulation/cluster.ts';
import { cores, hostsOf, inRacks, preferred, run } from '../../../test/simulation/stories.ts';
import { HOUR, MINUTE } from '../../model/clock.ts';
import { eventsOf } from '../../model/task.ts';
import { planJobs } from '../explain/plan.ts';
import { explainJob } from '../explain/why.ts';
import { stopJob } from './changes.ts';

const agent = (cpu = 0.5) => service('agent', cores(cpu, { role: 'ops', kind: 'system' }));
const moved = (cluster) => cluster.tasks().filter(({ eviction }) => eviction);

/** Its first hosts are full of the job, and the others are empty. */
async function packed(job, full, empty) {
  const cluster = await simulate({ hosts: full });
  run(cluster, job);
  for (let i = 0; i < empty; i++) cluster.addHost();
  cluster.advance(MINUTE);
  return cluster;
}

test('services move aside, one task from each full host, and none ever stops serving', async () => {
  const job = web(1, cores(1, { instances: 124, sla: { percentage: 99.9 } }));
  const cluster = await packed({ ...job, env: { ...job.env, START_MS: '20000' } }, 31, 19);
  const fewest = watchServing(cluster);
  run(cluster, agent());
  cluster.advance(5 * MINUTE);

  expect(new Set(hostsOf(cluster, 'agent')).size).toBe(50);
  expect([fewest(), hostsOf(cluster, 'web').length, moved(cluster).length]).toEqual([124, 124, 31]);
  expect(eventsOf(moved(cluster)[0]).at(-2).message).toBe(
    `Moved to make room for ${cluster.job('agent').name}.`,
  );
});

test.for([
  ['a batch job', batch('job', cores(1, { instances: 4, command: 'serve' }))],
  ['a sticky service', service('job', cores(1, { instances: 4, sticky: true }))],
  [
    'a service that must never run twice',
    service('job', cores(1, { instances: 4, atMostOne: true })),
  ],
  ['more important work', preferred('job', 1, { instances: 4 })],
  ['a service with nowhere to go', service('job', cores(4))],
])('%s is not moved', async ([, job]) => {
  const cluster = await packed(job, 1, 1);
  run(cluster, agent());
  cluster.advance(HOUR);

  expect([hostsOf(cluster, 'agent'), moved(cluster)]).toEqual([['host-1'], []]);
});

test('a move whose successor fails is called off', async () => {
  const cluster = await packed(
    web(1, cores(2, { instances: 2, env: { START_MS: '20000' } })),
    1,
    1,
  );
  run(cluster, agent());
  const [next] = cluster.tasks('web', 'STARTING');
  cluster.host('host-1').end(next.id, { state: 'TASK_FAILED' });
  cluster.advance(5 * MINUTE);

  expect([hostsOf(cluster, 'web'), moved(cluster)]).toEqual([['host-0', 'host-0'], []]);
});

test('room that batch tasks free is kept for it, on every host at once', async () => {
  const queue = batch('queue', cores(1, { instances: 400, command: 'sleep 20' }));
  const cluster = await simulate({ hosts: 10 });
  run(cluster, queue, { ...agent(), role: 'www' });
  cluster.advance(21_000);

  expect(hostsOf(cluster, 'agent')).toHaveLength(10);
});

test('a host that joins keeps room for it, though other work is waiting', async () => {
  const cluster = await simulate();
  run(cluster, agent(), batch('queue', cores(1, { instances: 100, command: 'serve' })));
  for (let i = 0; i < 5; i++) {
    cluster.addHost();
    cluster.advance(10);
  }
  cluster.advance(MINUTE);

  expect([hostsOf(cluster, 'agent').length, hostsOf(cluster, 'queue').length]).toEqual([6, 18]);
});

test('why names it, and its room is free again once it is stopped', async () => {
  const cluster = await packed(batch('old', cores(3.5, { command: 'serve' })), 1, 0);
  run(cluster, agent(1), service('small', cores(0.5)));
  const [{ vetoes }] = explainJob(cluster.state, cluster.job('small')).groups;
  expect(vetoes[0].detail).toContain(`held for ${cluster.job('agent').name}`);

  cluster.change('agent', stopJob);
  cluster.settle();
  expect(cluster.task('small').status).toBe('RUNNING');
});

test('one that asks for over a quarter of a host queues like any job', async () => {
  const cluster = await packed(web(1, cores(1, { instances: 3 })), 1, 1);
  run(cluster, agent(4), service('small', cores(1)));
  cluster.advance(30_000);

  expect([cluster.task('small').status, moved(cluster)]).toEqual(['RUNNING', []]);
});

test('nothing moves for a task of it that has exited and keeps its room', async () => {
  const cluster = await packed(batch('old', cores(4, { command: 'serve' })), 1, 1);
  run(cluster, agent(1), web(1, cores(1, { instances: 3 })));
  cluster.addHost();
  cluster.advance(10_000);
  cluster.crashInstance('agent', cluster.tasks('agent').find((t) => t.host === 'host-1').instance);
  cluster.advance(MINUTE);

  expect([hostsOf(cluster, 'agent'), moved(cluster)]).toEqual([['host-1', 'host-2'], []]);
});

test('room is free again once a smaller system job has taken the share', async () => {
  const cluster = await packed(batch('old', cores(3.25, { command: 'serve' })), 1, 0);
  run(cluster, agent(1), service('small', cores(0.5)), { ...agent(0.25), name: 'tiny' });

  expect(cluster.task('small').status).toBe('RUNNING');
});

test('it has a call on only a quarter of the ports', async () => {
  const cluster = await simulate({ hosts: [{ ports: { first: 20_000, last: 20_003 } }] });
  run(cluster, service('old', cores(1, { ports: ['a'] })));
  run(cluster, { ...agent(), ports: ['a', 'b', 'c', 'd'] }, service('small', { ports: ['a'] }));

  expect(cluster.task('small').status).toBe('RUNNING');
});

test('one that is limited to a host in each rack has no room kept on the others', async () => {
  const cluster = await simulate({ hosts: inRacks('a', 'a') });
  const limited = { ...agent(1), constraints: { rack: 'limit:1' } };
  run(cluster, limited, web(1, cores(1, { instances: 7 })));

  expect(cluster.runningInstances('web')).toHaveLength(7);
});

test('a large one leaves room for a small one', async () => {
  const cluster = await simulate();
  run(cluster, { ...agent(4), name: 'large', role: 'ads' }, agent());
  cluster.addHost();
  cluster.advance(MINUTE);

  expect(hostsOf(cluster, 'agent')).toEqual(['host-1']);
});

test('plan and why say which services move aside', async () => {
  const job = web(1, cores(1, { instances: 8, env: { START_MS: '20000' } }));
  const cluster = await packed(job, 2, 1);
  const [plan] = planJobs(cluster.state, [specOf(agent())], () => {}).jobs;
  expect([plan.unplaced, plan.placements.length, moved(cluster)]).toEqual(['', 3, []]);

  run(cluster, agent());
  const ids = moved(cluster).map(({ id }) => id);
  const [{ summary, waitingOn }] = explainJob(cluster.state, cluster.job('agent')).groups;
  expect([summary, ids.length]).toEqual(['Services will move aside to make room.', 2]);
  expect(new Set(waitingOn.flatMap(({ tasks }) => tasks))).toEqual(new Set(ids));
  const planned = plan.placements.flatMap(({ moves = [] }) => moves);
  expect(new Set(planned.map(({ id }) => id))).toEqual(new Set(ids));
});

test('why foresees a move that has not begun, and begins none', async () => {
  const cluster = await packed(web(1, cores(1, { instances: 4 })), 1, 0);
  run(cluster, agent());
  cluster.addHost();
  cluster.advance(1000);
  const [{ waitingOn }] = explainJob(cluster.state, cluster.job('agent')).groups;

  expect([waitingOn, moved(cluster)]).toMatchObject([[{ kind: 'moves', host: 'host-0' }], []]);
});

test('a service that has just failed moves once that is forgotten, though nothing changes', async () => {
  const cluster = await packed(web(1, cores(1, { instances: 4 })), 1, 0);
  cluster.crashInstance('web', 0);
  cluster.advance(MINUTE);
  cluster.addHost();
  run(cluster, agent());
  cluster.advance(5 * MINUTE);
  expect(hostsOf(cluster, 'agent')).toEqual(['host-1']);

  cluster.advance(6 * MINUTE);
  expect(hostsOf(cluster, 'agent')).toEqual(['host-0', 'host-1']);
});

test('plan promises no moves for a larger release, whose update makes none', async () => {
  const cluster = await simulate();
  run(cluster, agent(), web(1, cores(0.5, { instances: 7 })));
  cluster.addHost();
  cluster.advance(MINUTE);
  const [plan] = planJobs(cluster.state, [specOf(agent(1))], () => {}).jobs;
  roll(cluster, agent(1));

  expect([plan.unplaced, outcome(cluster), moved(cluster)]).toEqual(['0', 'ROLLED_BACK', []]);
});
