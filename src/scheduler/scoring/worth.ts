/**
 * What the free room of a host is worth to the tasks that are likely to come, in thousandths of a
 * GPU. Room that none of them could use is stranded, and worth nothing.
 */
import { WHOLE_GPU } from '../../model/resources.ts';
import type { Room } from '../../model/room.ts';
import type { Kind } from './mix.ts';

/** A host's free room, device by device. Hosts with equal gaps are judged once. */
export interface Gap {
  readonly cpu: number;
  readonly ram: number;
  /** In thousandths, on devices that nobody uses. */
  readonly idleGpu: number;
  /** What is free on each device that is partly in use. A host lists the least first. */
  readonly gpuParts: readonly number[];
  readonly hasGpus: boolean;
  readonly isEmpty: boolean;
  /** A bit for each of the mix's filters that the host passes. */
  readonly filterMask: number;
}

export const isSameGap = (a: Gap, b: Gap): boolean =>
  a.cpu === b.cpu &&
  a.ram === b.ram &&
  a.idleGpu === b.idleGpu &&
  a.hasGpus === b.hasGpus &&
  a.isEmpty === b.isEmpty &&
  a.filterMask === b.filterMask &&
  a.gpuParts.length === b.gpuParts.length &&
  a.gpuParts.every((part, i) => part === b.gpuParts[i]);

const mix = (hash: number, value: number): number => (Math.imul(hash, 1_000_003) + value) | 0;

export function hashOf({ cpu, ram, idleGpu, filterMask, gpuParts }: Gap): number {
  return gpuParts.reduce(mix, mix(mix(mix(cpu, ram), idleGpu), filterMask));
}

/** A large host has about 16 cores and 64 GiB to a GPU. */
const CPU_PER_GPU = 16;
const RAM_PER_GPU = 65.536;
/** CPU and RAM count for little beside GPUs, and for everything where there are none. */
const WITHOUT_GPU = 0.02;

const bulkOf = ({ cpu, ram }: Pick<Room, 'cpu' | 'ram'>): number =>
  cpu / CPU_PER_GPU + ram / RAM_PER_GPU;

/** How large a gap is, whoever might use it: its CPU, with its GPUs or else its RAM. */
export function extentOf(gap: Gap): number {
  if (!gap.hasGpus) return bulkOf(gap);
  return gap.cpu / CPU_PER_GPU + gap.gpuParts.reduce((sum, part) => sum + part, gap.idleGpu);
}

export function worthOf(gap: Gap, kinds: readonly Kind[]): number {
  let worth = 0;
  for (const kind of kinds) worth += kind.share * useTo(kind, gap);
  // The fewer kinds are known, the likelier that the next task is of a new kind that needs a whole
  // GPU or host.
  const whole = gap.idleGpu + (gap.isEmpty ? WITHOUT_GPU * bulkOf(gap) : 0);
  return worth + whole / (kinds.length + 1);
}

function useTo(kind: Kind, gap: Gap): number {
  const copies = Math.min(gap.cpu / (kind.cpu || 1), gap.ram / (kind.ram || 1));
  if (copies < 1 || (gap.filterMask & (1 << kind.filterIndex)) === 0) return 0;
  if (kind.gpu === 0) return WITHOUT_GPU * copies * bulkOf(kind);

  let reach = gap.idleGpu >= kind.gpu ? gap.idleGpu : 0;
  for (const part of gap.gpuParts) if (part >= kind.gpu) reach += part;
  // The GPUs that the next such task could use, plus those that the free CPU and RAM could keep
  // busy. The second term shows a coming shortage while several more tasks would still fit.
  return reach + Math.min(reach, copies * Math.max(kind.gpu, WHOLE_GPU));
}

/** What a task that fits would leave. It takes devices as `Usage.chooseGpus` does. */
export function gapAfter(gap: Gap, need: Room): Gap {
  let { idleGpu, gpuParts } = gap;
  if (need.gpu >= WHOLE_GPU) idleGpu -= need.gpu;
  else if (need.gpu > 0) {
    const at = gpuParts.findIndex((part) => part >= need.gpu);
    if (at < 0) idleGpu -= WHOLE_GPU;
    gpuParts = [...gpuParts.filter((_, i) => i !== at), (gpuParts[at] ?? WHOLE_GPU) - need.gpu];
  }
  const [cpu, ram] = [gap.cpu - need.cpu, gap.ram - need.ram];
  const { hasGpus, filterMask } = gap;
  return { cpu, ram, idleGpu, gpuParts, hasGpus, isEmpty: false, filterMask };
}
