import type { Room } from './room.ts';
import type { Config, Task } from './task.ts';

interface Held {
  /** The key of the task that it is held for. */
  readonly key: number;
  readonly config: Config;
  readonly host: string;
}

/** Room that tasks are being stopped to free, or moved. */
export interface PreemptionHold extends Held {
  readonly kind: 'preemption';
  /** The keys of the departing tasks whose room it counts on. */
  readonly awaited: readonly number[];
  /** It is for a gap: nobody is preempted, and services move to other hosts. */
  readonly gap?: true;
  /** When it stops waiting for those tasks and is released. */
  readonly expiresAtMs: number;
}

/** Room that grows as batch tasks end by themselves, for a large task that has waited long. */
export interface GatheringHold extends Held {
  readonly kind: 'gathering';
}

/**
 * Room that an instance keeps between its tasks. While its next task waits, this is all of its
 * room. While a smaller release runs, it is the difference, which a rollback would need.
 */
export interface InstanceHold extends Held {
  readonly kind: 'instance';
  readonly need: Room;
  readonly gpus: readonly number[];
  /** The hold does not expire while the job is being updated. */
  readonly expiresAtMs: number;
}

/** Room that is kept on a host for one task. */
export type Hold = PreemptionHold | GatheringHold | InstanceHold;

export const isGap = (hold: Hold | undefined): hold is PreemptionHold & { gap: true } =>
  hold?.kind === 'preemption' && hold.gap === true;

export const awaits = (hold: Hold, { key }: Task): boolean =>
  hold.kind === 'preemption' && hold.awaited.includes(key);
