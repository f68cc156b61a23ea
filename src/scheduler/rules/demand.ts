import { Refusal } from '../../model/errors.ts';
import type { Host } from '../../model/host.ts';
import { portCountOf, type TaskSpec } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { plus, type Resources } from '../../model/resources.ts';
import { NO_ROOM, needOf, type Room } from '../../model/room.ts';
import { BORROWED, type Rank, type Tiers } from '../../model/tiers.ts';
import { type HostView, NO_SIBLINGS } from './rule.ts';
import { allVetoes, type Check, passes, RULES } from './rules.ts';

/** A task specification as placement sees it. */
export interface Demand extends Rank {
  /** With the driver's overhead. */
  readonly need: Room;
  /** The rules that apply to it, gravest first. */
  readonly checks: readonly Check[];
  /** Those of them that more room can satisfy. */
  readonly roomChecks: readonly Check[];
  readonly filter: HostFilter;
  /** Some rule depends on where the job's other tasks are. */
  readonly isLiftedByJob: boolean;
}

/** The checks that depend on the host alone, whatever runs on it. */
export interface HostFilter {
  /** Equal for filters that pass the same hosts. */
  readonly signature: string;
  readonly checks: readonly Check[];
}

/** All that a filter may read. */
export const bareView = (host: Host): HostView => ({ host, room: NO_ROOM, siblings: NO_SIBLINGS });

export const admits = ({ checks }: HostFilter, host: Host): boolean =>
  passes(checks, bareView(host));

/** Whether a running task may stay on the host. Maintenance only keeps new tasks away. */
export const mayStayOn = ({ filter }: Demand, host: Host): boolean =>
  allVetoes(filter.checks, bareView(host)).every(({ code }) => code === 'MAINTENANCE');

const borrowedDemands = new WeakMap<Demand, Demand>();

/** The same demand, beyond its role's quota. It is always the same object. */
export const asBorrowed = (demand: Demand): Demand =>
  ensure(borrowedDemands, demand, () => ({ ...demand, tier: BORROWED }));

export function toDemand(spec: TaskSpec, tiers: Tiers, overhead: Resources): Demand {
  const tier = Object.hasOwn(tiers, spec.tier) ? tiers[spec.tier] : undefined;
  if (!tier) {
    throw new Refusal(
      'invalid',
      `Stored jobs of role ${spec.role} use the tier ${spec.tier}; define it again in the server's configuration.`,
    );
  }
  const need = needOf(plus(spec.resources, overhead), tier.revocable, portCountOf(spec));
  const checks = RULES.map((rule) => ({ rule, wants: rule.wants(spec, need) })).filter(
    ({ wants }) => wants !== undefined,
  );
  const ofHost = checks.filter(({ rule }) => rule.liftedBy.every((change) => change === 'host'));
  const signature = JSON.stringify(ofHost.map(({ rule, wants }) => [rule.code, wants]));
  return {
    role: spec.role,
    tier,
    priority: spec.priority,
    need,
    checks,
    roomChecks: checks.filter(({ rule }) => rule.liftedBy.includes('room')),
    filter: { signature, checks: ofHost },
    isLiftedByJob: checks.some(({ rule }) => rule.liftedBy.includes('job')),
  };
}
