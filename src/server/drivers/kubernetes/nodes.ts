/** Keeps the scheduler's hosts in step with the nodes, less what other pods use of each. */
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { SECOND } from '../../../model/clock.ts';
import { sameJson } from '../../../model/equal.ts';
import type { HostFacts, Withheld } from '../../../model/host.ts';
import { ensure } from '../../../model/maps.ts';
import { NO_RESOURCES, plus, type Resources } from '../../../model/resources.ts';
import type { DriverListener } from '../../../scheduler/index.ts';
import { type NodeView, viewOfNode } from './node-facts.ts';
import { hasEnded } from './pod-status.ts';
import type { Pods } from './pods.ts';
import { hostPortsOf, requestOf } from './quantities.ts';
import type { KubernetesSettings } from './settings.ts';

/** The replacement of a rejected task comes at once, and would be rejected too. */
const AFTER_REJECTION_MS = 5 * SECOND;
const HOSTS_PER_TURN = 100;
/** No secret hashes to this, so no agent can pass for a node. */
const NO_CREDENTIAL = '0'.repeat(64);

interface Load {
  readonly node: string;
  readonly resources: Resources;
  readonly ports: readonly number[];
}

type NodePods = Pick<Pods, 'heldOn' | 'catchUp' | 'checkSilentHost'>;

export class Nodes {
  readonly #settings: KubernetesSettings;
  readonly #listener: DriverListener;
  readonly #residents: NodePods;
  readonly #views = new Map<string, NodeView>();
  /** The hosts that the scheduler has as up, and what it was told of each. */
  readonly #told = new Map<string, HostFacts>();
  readonly #loads = new Map<string, Load>();
  readonly #loadsOn = new Map<string, Set<Load>>();
  readonly #rejecting = new Map<string, NodeJS.Timeout>();
  readonly #changed = new Set<string>();
  #willFlush = false;
  /** Whether nodes and pods are both up to date, so that a host can be described in full. */
  #isCurrent = false;

  constructor(settings: KubernetesSettings, listener: DriverListener, residents: NodePods) {
    this.#settings = settings;
    this.#listener = listener;
    this.#residents = residents;
  }

  /** Reports every host to the scheduler again. */
  connected(): void {
    this.#isCurrent = true;
    for (const name of this.#views.keys()) this.#touch(name);
    this.#flushSoon();
  }

  disconnected(): void {
    this.#isCurrent = false;
    this.#told.clear();
  }

  isUp(name: string): boolean {
    return this.#told.has(name);
  }

  isSilent(name: string): boolean {
    return this.#isCurrent && !this.#views.get(name)?.isReady;
  }

  sawNode(name: string, node: V1Node | undefined): void {
    if (node) this.#views.set(name, viewOfNode(node, this.#settings));
    else this.#views.delete(name);
    this.#touch(name);
  }

  /** `pod` is someone else's, or undefined if there is no longer such a one. */
  sawOther(key: string, pod: V1Pod | undefined): void {
    const before = this.#loads.get(key);
    const spec = pod && !hasEnded(pod) ? pod.spec : undefined;
    const load = spec && {
      node: spec.nodeName ?? '',
      resources: requestOf(spec, this.#settings.gpuResource),
      ports: hostPortsOf(spec),
    };
    if (sameJson(load, before)) return;
    if (before) {
      const others = this.#loadsOn.get(before.node);
      if (others?.delete(before) && others.size === 0) this.#loadsOn.delete(before.node);
      this.#loads.delete(key);
      this.#touch(before.node);
    }
    if (load) {
      ensure(this.#loadsOn, load.node, () => new Set()).add(load);
      this.#loads.set(key, load);
      this.#touch(load.node);
    }
  }

  rejected(name: string): void {
    clearTimeout(this.#rejecting.get(name));
    const reopen = (): void => {
      this.#rejecting.delete(name);
      this.#touch(name);
    };
    this.#rejecting.set(name, setTimeout(reopen, AFTER_REJECTION_MS).unref());
    this.#touch(name);
  }

  #touch(name: string): void {
    this.#changed.add(name);
    this.#flushSoon();
  }

  #flushSoon(): void {
    if (this.#willFlush) return;
    this.#willFlush = true;
    setImmediate(() => {
      this.#willFlush = false;
      let left = HOSTS_PER_TURN;
      for (const name of this.#changed) {
        if (!this.#isCurrent) return;
        if (left-- === 0) return this.#flushSoon();
        this.#changed.delete(name);
        this.#tell(name);
      }
    });
  }

  #tell(name: string): void {
    const view = this.#views.get(name);
    if (!view?.isReady) {
      if (this.#told.delete(name)) this.#listener.hostDown(name, Date.now());
      return this.#residents.checkSilentHost(name);
    }
    const facts = this.#rejecting.has(name)
      ? { closed: 'its kubelet has just rejected a pod', ...view.facts }
      : view.facts;
    const before = this.#told.get(name);
    if (!sameJson(facts, before)) {
      this.#told.set(name, facts);
      const report = { facts, credentialHash: NO_CREDENTIAL, tasks: this.#residents.heldOn(name) };
      this.#listener.hostUp(report, () => {});
      if (!before) this.#residents.catchUp(name);
    }
    this.#listener.withhold(name, this.#withheldOn(name));
  }

  #withheldOn(name: string): Withheld {
    const loads = [...(this.#loadsOn.get(name) ?? [])];
    return {
      resources: loads.reduce((sum, { resources }) => plus(sum, resources), NO_RESOURCES),
      revocableCpu: 0,
      ports: [...new Set(loads.flatMap(({ ports }) => ports))],
      places: loads.length,
    };
  }
}
