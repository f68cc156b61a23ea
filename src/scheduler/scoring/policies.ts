/** Placement policies. Each gives a cost for every host that fits, and the cheapest is taken. */
import type { Host } from '../../model/host.ts';
import { ensure } from '../../model/maps.ts';
import type { PlacementPolicy } from '../../model/placement.ts';
import { dominantShare, WHOLE_GPU } from '../../model/resources.ts';
import type { Room } from '../../model/room.ts';
import { NONE } from '../../model/task.ts';
import type { Tables } from '../../store/tables.ts';
import { admits, type HostFilter } from '../rules/demand.ts';
import type { HostEntry } from '../state/host-entry.ts';
import type { Ledger } from '../state/ledger.ts';
import { type MixSummary, Mix } from './mix.ts';
import { extentOf, type Gap, gapAfter, hashOf, isSameGap, worthOf } from './worth.ts';

/**
 * The cost of a task on the host in this seat: at least 0, and meaningless if the task does not
 * fit.
 */
export type Cost = (seat: number) => number;

/** A tie-breaker: among hosts that would lose about as much worth, the fullest is taken. */
const FULLNESS = 1e-4;
/** Past this many gaps and costs, all are forgotten and worked out again as they are needed. */
const MAX_REMEMBERED = 200_000;

/** A bit for each of the filters that the host passes. */
export function filterMaskOf(host: Host, filters: readonly HostFilter[]): number {
  return filters.reduce((mask, filter, i) => (admits(filter, host) ? mask | (1 << i) : mask), 0);
}

export function gapOn({ host, offer, usage }: HostEntry, filterMask: number): Gap {
  return {
    cpu: offer.cpu,
    ram: offer.ram,
    idleGpu: offer.gpu < WHOLE_GPU ? 0 : offer.gpu,
    gpuParts: usage.gpus.length > 0 ? partsLeftBy(usage.gpus) : NONE,
    hasGpus: host.resources.gpu > 0,
    isEmpty: offer.ram === host.resources.ram,
    filterMask,
  };
}

function partsLeftBy(inUse: readonly number[]): number[] {
  return inUse
    .filter((used) => used > 0 && used < WHOLE_GPU)
    .map((used) => WHOLE_GPU - used)
    .sort((a, b) => a - b);
}

/** How much less the gap would be worth to the likely tasks. */
export function lossOf(gap: Gap, need: Room, { kinds }: MixSummary): number {
  return worthOf(gap, kinds) - worthOf(gapAfter(gap, need), kinds) + FULLNESS * extentOf(gap);
}

/** What one size of task would lose in each gap. */
type Losses = Map<Gap, number>;

/** One for all the hosts that have this gap. */
interface SharedGap {
  readonly gap: Gap;
  /** Its entry in `losses`, the table that was last asked about it. A pass then looks up each gap once. */
  loss: number;
  losses: Losses | undefined;
}

/** Applies a policy, and remembers what it has worked out until a host or the mix changes. */
export class Scorer {
  readonly mix = new Mix();
  readonly #policy: PlacementPolicy;
  readonly #ledger: Ledger;
  /** By hash. */
  readonly #gaps = new Map<number, SharedGap[]>();
  readonly #losses = new Map<string, Losses>();
  #gapAtSeat: (SharedGap | undefined)[] = [];
  #filterMasks = new WeakMap<Host, number>();
  #summary: MixSummary;
  #lossCount = 0;

  constructor(policy: PlacementPolicy, ledger: Ledger, { jobs }: Tables) {
    this.#policy = policy;
    this.#ledger = ledger;
    this.#summary = this.mix.summary;
    ledger.onOfferChange((seat) => (this.#gapAtSeat[seat] = undefined));
    jobs.index((before, after) => {
      if (before?.config === after?.config && before?.instances === after?.instances) return;
      if (before) this.mix.add(before, ledger.demandOf(before.config), -1);
      if (after) this.mix.add(after, ledger.demandOf(after.config), 1);
    });
  }

  /** Good for one pass of placement. */
  costOf(need: Room): Cost {
    this.#forgetStale();
    switch (this.#policy) {
      case 'balanced':
        return this.#lossTo(need);
      case 'pack':
        return (seat) => extentOf(this.#gapAt(seat).gap);
      case 'spread':
        return (seat) => {
          const { host, offer } = this.#ledger.atSeat(seat);
          const { cpu, ram } = host.resources;
          const used = { cpu: cpu - offer.cpu + need.cpu, ram: ram - offer.ram + need.ram };
          const gpu = need.gpu > 0 ? host.resources.gpu - offer.gpu + need.gpu : 0;
          return dominantShare({ ...used, gpu, disk: 0 }, host.resources);
        };
    }
  }

  #lossTo(need: Room): Cost {
    const losses = ensure(this.#losses, `${need.cpu} ${need.ram} ${need.gpu}`, () => new Map());
    return (seat) => {
      const shared = this.#gapAt(seat);
      if (shared.losses !== losses) {
        shared.loss = losses.get(shared.gap) ?? this.#remember(losses, shared.gap, need);
        shared.losses = losses;
      }
      return shared.loss;
    };
  }

  #remember(losses: Losses, gap: Gap, need: Room): number {
    const loss = lossOf(gap, need, this.#summary);
    losses.set(gap, loss);
    this.#lossCount++;
    return loss;
  }

  #gapAt(seat: number): SharedGap {
    return (this.#gapAtSeat[seat] ??= this.#sharedGapOn(this.#ledger.atSeat(seat)));
  }

  #sharedGapOn(entry: HostEntry): SharedGap {
    const { filters } = this.#summary;
    const filterMask = ensure(this.#filterMasks, entry.host, (host) => filterMaskOf(host, filters));
    const gap = gapOn(entry, filterMask);
    const alike = ensure(this.#gaps, hashOf(gap), (): SharedGap[] => []);
    let shared = alike.find((other) => isSameGap(other.gap, gap));
    if (!shared) alike.push((shared = { gap, loss: Number.NaN, losses: undefined }));
    return shared;
  }

  #forgetStale(): void {
    const [known, summary] = [this.#summary, this.mix.summary];
    const isFull = this.#gaps.size + this.#lossCount > MAX_REMEMBERED;
    this.#summary = summary;
    if (isFull || summary !== known) {
      this.#losses.clear();
      this.#lossCount = 0;
    }
    if (isFull || summary.filters !== known.filters) {
      this.#gaps.clear();
      this.#filterMasks = new WeakMap();
      this.#gapAtSeat = this.#gapAtSeat.map(() => undefined);
    }
  }
}
