/**
 * The kinds of task that this cluster is asked to run. It is an index of the jobs table, so a
 * restart, a rehearsal and a simulation all see the same mix as the live scheduler.
 */
import { sameJson } from '../../model/equal.ts';
import type { Job } from '../../model/intent.ts';
import { ensure } from '../../model/maps.ts';
import type { Demand, HostFilter } from '../rules/demand.ts';

/** Bounds the cost of judging a host. It is also the number of bits in a mask. */
const MAX_KINDS = 32;
/**
 * Significant bits kept. Rounding merges similar sizes, and lets most new jobs leave the weights
 * unchanged.
 */
const SIZE_BITS = 5;
const WEIGHT_BITS = 3;

export interface Kind {
  readonly cpu: number;
  readonly ram: number;
  readonly gpu: number;
  /** An index into the summary's `filters`. */
  readonly filterIndex: number;
  /** The shares of a summary's kinds add up to 1. */
  readonly share: number;
}

/**
 * The commonest kinds. The object is replaced only when its content changes, so it can key a cache.
 */
export interface MixSummary {
  readonly kinds: readonly Kind[];
  readonly filters: readonly HostFilter[];
}

interface Tally extends Omit<Kind, 'filterIndex' | 'share'> {
  readonly name: string;
  readonly filter: HostFilter;
  weight: number;
  roughWeight: number;
}

function rounded(amount: number, bits: number): number {
  const step = 2 ** Math.max(0, Math.floor(Math.log2(amount)) + 1 - bits);
  return Math.round(amount / step) * step;
}

const commonerFirst = (a: Tally, b: Tally): number =>
  b.roughWeight - a.roughWeight || (a.name < b.name ? -1 : 1);

export class Mix {
  readonly #tallies = new Map<string, Tally>();
  #commonest: Tally[] = [];
  #summary: MixSummary = { kinds: [], filters: [] };
  #isStale = false;

  add({ instances }: Job, { need, filter }: Demand, times: 1 | -1): void {
    const [cpu, ram] = [rounded(need.cpu, SIZE_BITS), rounded(need.ram, SIZE_BITS)];
    const { gpu } = need;
    const name = `${cpu} ${ram} ${gpu} ${filter.signature}`;
    const blank = (): Tally => ({ name, cpu, ram, gpu, filter, weight: 0, roughWeight: 0 });
    const tally = ensure(this.#tallies, name, blank);
    // The square root, because one huge job says less about what comes next than many small ones.
    tally.weight += times * Math.ceil(Math.sqrt(Math.max(1, instances)));
    if (tally.weight === 0) this.#tallies.delete(name);

    const roughWeight = rounded(tally.weight, WEIGHT_BITS);
    if (roughWeight === tally.roughWeight) return;
    tally.roughWeight = roughWeight;
    const last = this.#commonest[MAX_KINDS - 1];
    this.#isStale ||= !last || commonerFirst(tally, last) < 0 || this.#commonest.includes(tally);
  }

  get summary(): MixSummary {
    if (!this.#isStale) return this.#summary;
    this.#isStale = false;
    this.#commonest = [...this.#tallies.values()].sort(commonerFirst).slice(0, MAX_KINDS);
    const total = this.#commonest.reduce((sum, { roughWeight }) => sum + roughWeight, 0);
    const bySignature = new Map(this.#commonest.map(({ filter }) => [filter.signature, filter]));
    const signatures = [...bySignature.keys()].sort();
    const kinds = this.#commonest.map(({ cpu, ram, gpu, filter, roughWeight }) => ({
      cpu,
      ram,
      gpu,
      filterIndex: signatures.indexOf(filter.signature),
      share: roughWeight / total,
    }));
    const known = this.#summary;
    const knownSignatures = known.filters.map(({ signature }) => signature);
    const filters = sameJson(signatures, knownSignatures)
      ? known.filters
      : signatures.map((signature) => bySignature.get(signature)!);
    if (filters !== known.filters || !sameJson(kinds, known.kinds))
      this.#summary = { kinds, filters };
    return this.#summary;
  }
}
