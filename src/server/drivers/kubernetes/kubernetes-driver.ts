import type { Duplex } from 'node:stream';
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { type Mistake, Refusal } from '../../../model/errors.ts';
import type { Peers } from '../../../model/gang.ts';
import type { TaskSpec } from '../../../model/job.ts';
import { NO_RESOURCES } from '../../../model/resources.ts';
import { isOnHost } from '../../../model/status.ts';
import type { Task } from '../../../model/task.ts';
import type { StreamRequest } from '../../../protocol/agent.ts';
import type { Attachment, ClusterDriver, DriverTerm } from '../driver.ts';
import { Api } from './api.ts';
import { readKubeconfig } from './credentials.ts';
import { objectionsTo } from './fields.ts';
import { Inspector } from './inspector.ts';
import { Link } from './link.ts';
import { epochOf, taskIdOf } from './marks.ts';
import { Mirror } from './mirror.ts';
import { claimNamespace } from './namespace.ts';
import { Nodes } from './nodes.ts';
import { PodCalls } from './pod-calls.ts';
import { Pods } from './pods.ts';
import type { KubernetesSettings } from './settings.ts';

/** Throws at once if the kubeconfig is of no use. Whether its server answers shows later. */
export function prepareKubernetes(
  settings: KubernetesSettings,
): (term: DriverTerm) => ClusterDriver {
  // The file is read again later, and `kubectl config use-context` must not move Boreal elsewhere.
  const context = readKubeconfig(settings).currentContext;
  return (term) => new KubernetesDriver(term, { ...settings, context });
}

interface Parts {
  readonly pods: Pods;
  readonly nodes: Nodes;
  readonly link: Link;
  readonly inspector: Inspector;
}

/** Runs each task as a pod that is bound to the node that the scheduler chose. */
class KubernetesDriver implements ClusterDriver {
  readonly overhead = NO_RESOURCES;
  readonly looksUpByPulling = true;
  readonly #term: DriverTerm;
  readonly #settings: KubernetesSettings;
  readonly #api: Api;
  #parts: Parts | undefined;
  #mistake: string | undefined;

  constructor(term: DriverTerm, settings: KubernetesSettings) {
    this.#term = term;
    this.#settings = settings;
    this.#api = new Api(settings);
  }

  start({ listener, records, vault }: Attachment): void {
    const [api, settings] = [this.#api, this.#settings];
    const { cluster, epoch, hostTimeoutMs, log } = this.#term;
    this.#mistake = claimNamespace(records, settings.namespace);
    if (this.#mistake) return listener.engineDown(this.#mistake);
    const owner = { cluster, epoch, settings };
    const calls = new PodCalls(api, owner, vault);
    const pods = new Pods(owner, calls, listener, {
      isUp: (host) => nodes.isUp(host),
      isSilent: (host) => nodes.isSilent(host),
      isPlaced: (taskId) => isOnHost(records.task(taskId)?.status ?? 'LOST'),
      timeLimitOf: (taskId) => records.task(taskId)?.config.spec.timeLimit,
      rejected: (host) => nodes.rejected(host),
      denied: (pod, { message: cause }) =>
        log.warn({ pod, cause }, 'Kubernetes refuses a change to a pod; Boreal keeps trying'),
      called: (error) => link.called(error),
    });
    const nodes: Nodes = new Nodes(settings, listener, pods);
    const link: Link = new Link({
      api,
      settings,
      timeoutMs: hostTimeoutMs / 2,
      mirrors: [
        new Mirror<V1Node>(
          api,
          '/api/v1/nodes',
          { labelSelector: settings.nodeSelector },
          (name, node) => nodes.sawNode(name, node),
        ),
        new Mirror<V1Pod>(api, '/api/v1/pods', { fieldSelector: 'spec.nodeName!=' }, (key, pod) =>
          this.#sawPod(key, pod),
        ),
      ],
      changed(trouble) {
        if (trouble === undefined) {
          listener.engineUp();
          nodes.connected();
        } else {
          nodes.disconnected();
          listener.engineDown(trouble);
        }
      },
    });
    this.#parts = { pods, nodes, link, inspector: new Inspector(api, calls, owner) };
  }

  stop(): void {
    this.#parts?.link.stop();
    this.#parts?.nodes.disconnected();
    this.#parts?.pods.stop();
    this.#parts = undefined;
    this.#api.close();
  }

  objections(spec: TaskSpec): Mistake[] {
    return objectionsTo(spec, this.#settings);
  }

  launch(host: string, task: Task, revocable: boolean, _uid?: number, peers?: Peers): void {
    const { id: taskId, instance, config, ports, gpus } = task;
    const { spec } = config;
    this.#parts?.pods.launch({ taskId, instance, host, spec, ports, gpus, revocable, peers });
  }

  setTimeLimit(_host: string, { id }: Task): void {
    this.#parts?.pods.timeLimitChanged(id);
  }

  kill(host: string, taskId: string): void {
    this.#parts?.pods.kill(host, taskId);
  }

  reconcile(host: string, taskIds: readonly string[]): void {
    this.#parts?.pods.reconcile(host, taskIds);
  }

  resume(): void {
    this.#parts?.pods.resume();
  }

  async open(host: string, request: StreamRequest, timeout?: AbortSignal): Promise<Duplex> {
    if (this.#parts) return this.#parts.inspector.open(host, request, timeout);
    throw new Refusal('unavailable', this.#mistake ?? 'This server no longer leads; try again.');
  }

  #sawPod(key: string, pod: V1Pod | undefined): void {
    const { cluster, epoch } = this.#term;
    const [namespace, name = ''] = key.split('/');
    const isAtHome = namespace === this.#settings.namespace;
    // Pods of a later epoch are ignored: a deposed leader that does not know it yet would kill them
    // as strays.
    const taskId = pod && isAtHome && !(epochOf(pod) > epoch) ? taskIdOf(pod, cluster) : undefined;
    if (pod && taskId !== undefined) this.#parts?.pods.saw(taskId, pod);
    else if (isAtHome) this.#parts?.pods.missed(name);
    this.#parts?.nodes.sawOther(key, taskId === undefined ? pod : undefined);
  }
}
