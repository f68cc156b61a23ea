/** The contract on a real API server and etcd. A stand-in plays the kubelets. */
import { describe } from 'vitest';
import { ApiServer } from '../support/api-server.ts';
import { HAS_KUBERNETES } from '../support/kubernetes.ts';
import { prepareEngine, taskIdOf } from '../support/kubernetes-engine.ts';
import { driverContract } from './contract.ts';

const HOSTS = ['n1', 'n2'] as const;

describe.skipIf(!HAS_KUBERNETES && !process.env.CI)(
  'with scripts/install-kubernetes.sh run',
  () => {
    driverContract(async (atEnd) => {
      const api = new ApiServer();
      atEnd(() => api.close());
      const { kubelet, relay, kubeconfigs, podOf } = await prepareEngine(await api.start(), atEnd);
      for (const host of HOSTS) await kubelet.addNode(host);
      // Noted as the kubelet sees each pod, since it may be deleted by the time that anyone asks.
      const seen = new Map<string, { taskId: string; host: string }>();
      kubelet.holds = (pod) => {
        seen.set(pod.metadata.name, { taskId: taskIdOf(pod), host: pod.spec.nodeName });
        return false;
      };

      return {
        serverArgs: ['--driver', 'kubernetes', '--kubeconfig', kubeconfigs.relayed],
        hosts: HOSTS,
        jobFields: { image: 'app:1' },

        async copies() {
          const started = [...kubelet.started];
          const running = (await api.pods()).filter(({ status }) => status.phase === 'Running');
          const names = running.map(({ metadata }) => metadata.name);
          return started.map((name) => ({ ...seen.get(name)!, running: names.includes(name) }));
        },

        end: async (taskId, exitCode) => kubelet.exit(await podOf(taskId), exitCode),
        // A watch never repeats itself, but a fresh list gives every pod again.
        repeatStatuses: () => relay.expireWatches(),
        delayStatuses: () => relay.hold(),
        dropConnections: () => relay.drop(),

        async cut(host) {
          await kubelet.setReady(host, false);
          return () => kubelet.setReady(host, true);
        },
      };
    });
  },
);
