/** A running task takes a new `timeLimit`, on every driver. */
import { describe, expect, onTestFinished, test } from 'vitest';
import type { JobInput } from '../../src/index.ts';
import { eventually, killNow, type RealCluster, startCluster } from '../support/cluster.ts';
import { needKubernetes } from '../support/kubernetes.ts';
import { prepareEngine } from '../support/kubernetes-engine.ts';
import { startMesos } from '../support/mesos/mesos.ts';

const LIMIT = '3s';

function jobsOn(cluster: RealCluster, fields: Partial<JobInput>) {
  const resources = { cpu: 0.01, ram: '64MiB', disk: '32MiB' };
  const put = (name: string, timeLimit?: string) =>
    cluster.client.putJob({ role: 'www', name, kind: 'batch', resources, timeLimit, ...fields });
  /** Waits until the job has had just one task, which is in this state. */
  const reaches = (name: string, status: string) =>
    eventually(async () => {
      const tasks = await cluster.tasks({ job: `www/devel/${name}` });
      expect(tasks).toMatchObject([{ status }]);
      return tasks[0];
    });
  return { put, reaches };
}

async function raiseAndLower(cluster: RealCluster, fields: Partial<JobInput>): Promise<void> {
  const { put, reaches } = jobsOn(cluster, fields);
  await put('raised', LIMIT);
  await reaches('raised', 'RUNNING');
  await put('raised', '1h');
  // It starts later, so its end shows that the other's first limit has passed.
  await put('lowered');
  await reaches('lowered', 'RUNNING');
  await put('lowered', LIMIT);

  const { events } = await reaches('lowered', 'FAILED');
  expect(events.at(-1)?.message).toContain(`longer than its timeLimit, ${LIMIT}`);
  await reaches('raised', 'RUNNING');
}

test('on an agent, which also hears of a change that was made while it was away', async () => {
  const cluster = await startCluster();
  const fields = { command: 'exec sleep 1000' };
  await raiseAndLower(cluster, fields);

  const { put, reaches } = jobsOn(cluster, fields);
  await killNow(cluster.agent);
  await put('raised', LIMIT);
  await cluster.startAgent();
  await reaches('raised', 'FAILED');
});

test('on Mesos, which loses the first message to each executor', async () => {
  const mesos = await startMesos({ executors: 'real', agents: [{}] });
  const told = new Set<string>();
  mesos.intercept((call) => {
    if (call.type !== 'MESSAGE' || told.has(call.message.executor_id.value)) return undefined;
    told.add(call.message.executor_id.value);
    return 'lost';
  });
  const config = { mesos: { masters: mesos.urls } };
  const cluster = await startCluster({
    serverArgs: ['--driver', 'mesos'],
    config,
    agentArgs: false,
  });
  await raiseAndLower(cluster, { command: 'exec sleep 1000' });
  expect(told.size).toBe(2);
});

describe('on Kubernetes', () => {
  const apiServer = needKubernetes();

  test('whose own deadline could not be raised', async () => {
    const api = await apiServer();
    const { kubelet, kubeconfigs } = await prepareEngine(api, onTestFinished);
    await kubelet.addNode('n1');
    const serverArgs = ['--driver', 'kubernetes', '--kubeconfig', kubeconfigs.relayed];
    await raiseAndLower(await startCluster({ serverArgs, agentArgs: false }), { image: 'app:1' });

    const running = (await api.pods()).filter(({ status }) => status.phase === 'Running');
    expect(running.map(({ spec }) => spec.activeDeadlineSeconds)).toEqual([undefined]);
  });
});
