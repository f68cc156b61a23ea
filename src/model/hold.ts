import { SECOND } from './clock.ts';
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

/** Room that comes as batch tasks end by themselves, for the request at the head of the queue. */
export interface BackfillHold extends Held {
  readonly kind: 'backfill';
  /** The keys of the tasks on the host whose room it counts on. */
  readonly awaited: readonly number[];
  /** When the task first held room, here or elsewhere. */
  readonly sinceMs: number;
  /** Other tasks may use the room if they are expected to be done by then. */
  readonly fromMs: number;
  /** The promised start, if all the awaited tasks have time limits. Others' limits must keep it. */
  readonly byMs?: number;
}

/** What a promise allows, beyond time limits, for a task to start and for its end to be reported. */
export const PROMISE_MARGIN_MS = 15 * SECOND;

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
export type Hold = PreemptionHold | BackfillHold | InstanceHold;

export const isGap = (hold: Hold | undefined): hold is PreemptionHold & { gap: true } =>
  hold?.kind === 'preemption' && hold.gap === true;

export const awaits = (hold: Hold, { key }: Task): boolean =>
  hold.kind === 'preemption' && hold.awaited.includes(key);

/** Whether the task's room has been promised to the hold's owner. */
export const isPromisedTo = (hold: Hold, { key }: Task): boolean =>
  hold.kind === 'backfill' && hold.byMs !== undefined && hold.awaited.includes(key);
