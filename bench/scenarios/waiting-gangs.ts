/** What a long queue of gangs costs a real server. */
import type { JobInput } from '../../src/model/job.ts';
import type { ClusterView } from '../../src/protocol/rest.ts';
import { withCluster } from '../cluster.ts';
import { check, type Figures, services } from '../measure.ts';
import { HOST, range, sleep } from '../peers/common.mjs';
import { percentOfCore, WINDOW_MS } from './load.ts';

const HOSTS = 10_000;
const RUNNING_JOBS = 100;
const GANGS = 1000;
const CHURNING_TASKS = 20;
/** Past the delays after which a waiting request may preempt, or have tasks moved. */
const SETTLING_MS = 70_000;

/** Batch work takes all but two cores of every host, and half of it has a time limit. */
const running = (i: number): Partial<JobInput> => ({
  role: `team-${i % 50}`,
  kind: 'batch',
  instances: HOSTS / RUNNING_JOBS,
  resources: { cpu: HOST.cpu - 2 },
  ...(i % 2 === 0 && { timeLimit: `${2 + (i % 24)}h` }),
});

const gang = (i: number): Partial<JobInput> => ({
  role: `team-${i % 50}`,
  kind: 'batch',
  gang: i % 4 === 0 ? { within: 'rack' } : true,
  instances: 2 ** (1 + (i % 6)),
  resources: { cpu: HOST.cpu / (1 + (i % 2)) },
  ...(i % 3 > 0 && { timeLimit: `${1 + (i % 12)}h` }),
});

export function waitingGangs(): Promise<Figures> {
  return withCluster(async (cluster) => {
    // With no flapping penalty, a task that ends after a second is replaced at once.
    await cluster.startServer({ flapping: { threshold: '0s' } });
    await cluster.simulateHosts(HOSTS);
    await cluster.submit(services('running', RUNNING_JOBS, running));
    await cluster.untilCount(['RUNNING'], HOSTS);
    const gangs = services('gang', GANGS, gang);
    const members = gangs.reduce((sum, { instances }) => sum + instances!, 0);
    await cluster.submit(gangs);
    await cluster.untilCount(['PENDING'], members);
    await sleep(SETTLING_MS);
    const quietPercent = await percentOfCore(cluster);

    // Started apart, so that the ends are spread over each second.
    for (const i of range(CHURNING_TASKS)) {
      await cluster.submit(services(`churn-${i}`, 1, () => ({ command: 'sleep 1' })));
      await sleep(1000 / CHURNING_TASKS);
    }
    const counts = async () => (await cluster.api.get<ClusterView>('/v1/cluster')).tasks;
    const before = await counts();
    const churnPercent = await percentOfCore(cluster);
    const after = await counts();
    check(after.PENDING >= members, 'a gang was placed');
    const endsPerSecond = (after.FINISHED - before.FINISHED) / (WINDOW_MS / 1000);
    return { quietPercent, churnPercent, endsPerSecond };
  });
}
