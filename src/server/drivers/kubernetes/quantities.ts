/** Kubernetes' amounts, such as `250m`, `1.5Gi` and `12e6`, and what a pod asks of its node. */
import type { V1Container, V1PodSpec } from '@kubernetes/client-node';
import {
  largerOfEach,
  NO_RESOURCES,
  plus,
  type Resources,
  WHOLE_GPU,
} from '../../../model/resources.ts';
import { MIB } from '../../../model/units.ts';

type Amounts = Readonly<Record<string, string>>;

const QUANTITY = /^([+-]?[\d.]+(?:[eE][+-]?\d+)?)([numkMGTPE]?)(i?)$/;
const POWERS: Readonly<Record<string, number>> = { n: -3, u: -2, m: -1, '': 0, k: 1 };

/** Zero for one that is absent. */
export function quantity(text: string | undefined): number {
  const [, digits = 0, prefix = '', binary] = QUANTITY.exec(text?.replace('Ki', 'ki') ?? '') ?? [];
  const power = POWERS[prefix] ?? 'MGTPE'.indexOf(prefix) + 2;
  return Number(digits) * (binary ? 1024 : 1000) ** power;
}

/** What a node has is rounded down and what others take is rounded up, so that no kubelet objects. */
export function resourcesIn(
  amounts: Amounts | undefined,
  gpuResource: string,
  round: (amount: number) => number,
): Resources {
  if (!amounts) return NO_RESOURCES;
  return {
    // Kubernetes itself counts in whole thousandths, so this only undoes the float's error.
    cpu: Math.round(quantity(amounts.cpu) * 1000),
    ram: round(quantity(amounts.memory) / MIB),
    disk: round(quantity(amounts['ephemeral-storage']) / MIB),
    gpu: round(quantity(amounts[gpuResource])) * WHOLE_GPU,
  };
}

/** As the kubelet counts it: the most that the pod needs at any one time, and its overhead. */
export function requestOf(spec: V1PodSpec, gpuResource: string): Resources {
  const read = (amounts: Amounts | undefined): Resources =>
    resourcesIn(amounts, gpuResource, Math.ceil);
  const of = ({ resources }: V1Container): Resources => read(resources?.requests);
  let lasting = NO_RESOURCES;
  let peak = NO_RESOURCES;
  for (const container of spec.initContainers ?? []) {
    if (container.restartPolicy === 'Always') lasting = plus(lasting, of(container));
    else peak = largerOfEach(peak, plus(lasting, of(container)));
  }
  for (const container of spec.containers) lasting = plus(lasting, of(container));
  const most = [peak, read(spec.resources?.requests)].reduce(largerOfEach, lasting);
  return plus(most, read(spec.overhead));
}

export function hostPortsOf({ initContainers = [], containers }: V1PodSpec): number[] {
  const ports = [...initContainers, ...containers].flatMap((container) => container.ports ?? []);
  return [...new Set(ports.flatMap(({ hostPort }) => hostPort || []))];
}
