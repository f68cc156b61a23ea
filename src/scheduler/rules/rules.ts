/**
 * Why a task cannot go on a host. These are the only placement rules: placing, preempting, `why`
 * and `plan` all call them. Codes, reasons and scores are Aurora's.
 */
import { MINUTE } from '../../model/clock.ts';
import { type Attributes, type Constraint, valuesOf } from '../../model/constraints.ts';
import type { HostMode } from '../../model/host.ts';
import type { Choosiness, Demand } from './demand.ts';
import { covers, type Room, SCALE } from '../../model/room.ts';

export type Shortage = keyof typeof SCALE;

export type Veto =
  | { readonly code: 'DEDICATED_CONSTRAINT_MISMATCH' }
  | { readonly code: 'MAINTENANCE'; readonly drained: boolean; readonly closed?: string }
  | { readonly code: 'CONSTRAINT_MISMATCH'; readonly attribute: string }
  | { readonly code: 'LIMIT_NOT_SATISFIED'; readonly attribute: string; readonly limit: number }
  | {
      readonly code: 'INSUFFICIENT_RESOURCES';
      readonly resource: Shortage;
      readonly need: number;
      readonly free: number;
    };

export type VetoCode = Veto['code'];
export type VetoGroup = 'EMPTY' | 'STATIC' | 'DYNAMIC' | 'MIXED';

export interface HostTraits {
  readonly attributes: Attributes;
  readonly mode: HostMode;
  readonly closed?: string;
  readonly fault?: string;
  /** The time until announced downtime. */
  readonly downtimeInMs?: number;
}

/** How many of the job's tasks are on hosts with this value of this attribute. */
export type Siblings = (attribute: string, value: string) => number;

export const NO_SIBLINGS: Siblings = () => 0;

const UNAVAILABILITY_THRESHOLD_MS = 6 * MINUTE;

/** The vetoes that no free resources could cure, gravest first. */
export function constraintVetoes(host: HostTraits, demand: Choosiness, siblings: Siblings): Veto[] {
  const found: Veto[] = [];
  if (!demand.dedicated && valuesOf(host.attributes, 'dedicated').length > 0) {
    found.push({ code: 'DEDICATED_CONSTRAINT_MISMATCH' });
  }
  const downSoon = (host.downtimeInMs ?? Infinity) < UNAVAILABILITY_THRESHOLD_MS;
  if (host.mode === 'DRAINING' || host.mode === 'DRAINED' || downSoon) {
    found.push({ code: 'MAINTENANCE', drained: host.mode === 'DRAINED' });
  } else if ((host.closed ?? host.fault) !== undefined) {
    found.push({ code: 'MAINTENANCE', drained: false, closed: host.closed ?? host.fault });
  }
  for (const [attribute, constraint] of demand.constraints) {
    if (matches(constraint, valuesOf(host.attributes, attribute))) continue;
    // Each feature that a task needs is a constraint on the same attribute.
    if (!found.some((veto) => 'attribute' in veto && veto.attribute === attribute)) {
      found.push({ code: 'CONSTRAINT_MISMATCH', attribute });
    }
  }
  for (const [attribute, constraint] of demand.constraints) {
    const { limit } = constraint;
    if (limit === undefined) continue;
    const values = valuesOf(host.attributes, attribute);
    if (values.length === 0 && matches(constraint, values)) {
      found.push({ code: 'CONSTRAINT_MISMATCH', attribute });
    } else if (values.some((value) => siblings(attribute, value) >= limit)) {
      found.push({ code: 'LIMIT_NOT_SATISFIED', attribute, limit });
    }
  }
  return found;
}

function matches({ in: wanted, notIn: unwanted }: Constraint, values: readonly string[]): boolean {
  if (wanted?.length && !values.some((value) => wanted.includes(value))) return false;
  return !unwanted || !values.some((value) => unwanted.includes(value));
}

/** One for each resource that is short. */
export function resourceVetoes(need: Room, room: Room): Veto[] {
  const found: Veto[] = [];
  if (covers(room, need)) return found;
  const check = (resource: Shortage, needed: number, free: number): void => {
    if (needed > free) found.push({ code: 'INSUFFICIENT_RESOURCES', resource, need: needed, free });
  };
  check('cpu', need.cpu, room.cpu);
  check('cpu', need.revocableCpu, room.revocableCpu);
  check('ram', need.ram, room.ram);
  check('disk', need.disk, room.disk);
  check('ports', need.ports, room.ports);
  check('gpu', need.gpu, room.gpu);
  check('places', need.places, room.places);
  return found;
}

/** Aurora's veto set: the gravest constraint that fails or else every shortage. Empty if it fits. */
export function vetoes(host: HostTraits, room: Room, demand: Demand, siblings: Siblings): Veto[] {
  const [gravest] = constraintVetoes(host, demand, siblings);
  return gravest ? [gravest] : resourceVetoes(demand.need, room);
}

export const RESOURCE_LABELS = {
  cpu: 'CPU',
  ram: 'RAM',
  disk: 'disk',
  gpu: 'GPU',
  ports: 'ports',
  places: 'places',
};

export function reasonOf(veto: Veto): string {
  switch (veto.code) {
    case 'DEDICATED_CONSTRAINT_MISMATCH':
      return 'Host is dedicated';
    case 'MAINTENANCE':
      if (veto.closed !== undefined) return `Host is closed: ${veto.closed}`;
      return `Host ${veto.drained ? 'drained' : 'draining'} for maintenance`;
    case 'CONSTRAINT_MISMATCH':
      return `Constraint not satisfied: ${veto.attribute}`;
    case 'LIMIT_NOT_SATISFIED':
      return `Limit not satisfied: ${veto.attribute}`;
    case 'INSUFFICIENT_RESOURCES':
      return `Insufficient: ${RESOURCE_LABELS[veto.resource]}`;
  }
}

/** A shortage in thousandths of its resource's scale, neither rounded nor capped. */
export function shortfallOf(veto: Veto): number {
  if (veto.code !== 'INSUFFICIENT_RESOURCES') return 0;
  return (1000 * (veto.need - veto.free)) / SCALE[veto.resource];
}

/** Lower is nearer to fitting. */
export function scoreOf(veto: Veto): number {
  switch (veto.code) {
    case 'DEDICATED_CONSTRAINT_MISMATCH':
      return 1_000_000;
    case 'MAINTENANCE':
      return 100_000;
    case 'CONSTRAINT_MISMATCH':
    case 'LIMIT_NOT_SATISFIED':
      return 10_000;
    case 'INSUFFICIENT_RESOURCES':
      return Math.min(1000, Math.floor(shortfallOf(veto)));
  }
}

/** A dynamic veto can lift while the host itself stays as it is. */
export function groupOf(set: readonly Veto[]): VetoGroup {
  const dynamic = set.filter((veto) => veto.code === 'LIMIT_NOT_SATISFIED').length;
  if (set.length === 0) return 'EMPTY';
  if (dynamic === 0) return 'STATIC';
  return dynamic === set.length ? 'DYNAMIC' : 'MIXED';
}
