import { type Constraint, FEATURES, isDedicated } from '../../model/constraints.ts';
import { Refusal } from '../../model/errors.ts';
import { featuresOf, type TaskSpec } from '../../model/job.ts';
import { plus, type Resources } from '../../model/resources.ts';
import type { Standing, Tiers } from '../../model/tiers.ts';
import { needOf, type Room } from '../../model/room.ts';

/** A task specification as placement sees it. */
export interface Demand extends Standing {
  /** With the driver's overhead. */
  readonly need: Room;
  readonly constraints: readonly (readonly [attribute: string, constraint: Constraint])[];
  /** Equal for demands with equal constraints. */
  readonly signature: string;
  readonly dedicated: boolean;
  readonly hasLimit: boolean;
}

/** What decides which hosts are open to a task, however empty they are. */
export type Choosiness = Pick<Demand, 'constraints' | 'dedicated'>;

type Demanding = Pick<
  TaskSpec,
  | 'role'
  | 'kind'
  | 'tier'
  | 'priority'
  | 'resources'
  | 'ports'
  | 'constraints'
  | 'image'
  | 'volumes'
>;

export function toDemand(spec: Demanding, tiers: Tiers, overhead: Resources): Demand {
  const tier = Object.hasOwn(tiers, spec.tier) ? tiers[spec.tier] : undefined;
  if (!tier) {
    throw new Refusal(
      'invalid',
      `Stored jobs of role ${spec.role} use the tier ${spec.tier}; define it again in the server's configuration.`,
    );
  }
  const constraints = Object.entries(spec.constraints);
  for (const feature of featuresOf(spec)) constraints.push([FEATURES, { in: [feature] }]);
  if (spec.kind === 'system') constraints.push(['host', { limit: 1 }]);
  return {
    role: spec.role,
    tier,
    priority: spec.priority,
    need: needOf(plus(spec.resources, overhead), tier.revocable, spec.ports.length),
    constraints,
    signature: JSON.stringify(constraints),
    dedicated: isDedicated(spec.constraints),
    hasLimit: constraints.some(([, { limit }]) => limit !== undefined),
  };
}
