/** The task state machine, as a table with no side effects. */
import { isEnded, isStopping, STATUSES, type Status } from './status.ts';

export type TransitionResult = 'SUCCESS' | 'NOOP' | 'ILLEGAL' | 'ILLEGAL_WITH_SIDE_EFFECTS';

export interface Transition {
  readonly result: TransitionResult;
  /** The task has nothing to stop, so it is deleted instead, with no event. */
  readonly delete?: true;
  /** The host cannot be reached, so the task goes straight on to LOST. */
  readonly thenLost?: true;
  readonly kill?: true;
  /** `ifFailuresAllow` also counts a failure. */
  readonly reschedule?: 'always' | 'ifService' | 'ifFailuresAllow';
}

type Targets = Partial<Record<Status, Omit<Transition, 'result'>>>;

const unplaced: Targets = { KILLING: { delete: true } };

const ownEnd: Targets = {
  FINISHED: { reschedule: 'ifService' },
  FAILED: { reschedule: 'ifFailuresAllow' },
  KILLED: { reschedule: 'always' },
};

const live: Targets = {
  ...ownEnd,
  RUNNING: {},
  PARTITIONED: {},
  LOST: { reschedule: 'always' },
  PREEMPTING: { kill: true },
  RESTARTING: { kill: true },
  DRAINING: { kill: true },
  KILLING: { kill: true },
};

const stoppingToBeReplaced: Targets = {
  KILLING: {},
  FINISHED: { reschedule: 'always' },
  FAILED: { reschedule: 'always' },
  KILLED: { reschedule: 'always' },
  LOST: { reschedule: 'always', kill: true },
  PARTITIONED: { thenLost: true, reschedule: 'always', kill: true },
};

const ACCEPTED: Partial<Record<Status, Targets>> = {
  INIT: { PENDING: {}, THROTTLED: {} },
  THROTTLED: { ...unplaced, PENDING: {} },
  PENDING: { ...unplaced, ASSIGNED: {} },
  ASSIGNED: { ...live, STARTING: {}, LOST: { reschedule: 'always', kill: true } },
  STARTING: live,
  RUNNING: live,
  PARTITIONED: {
    ...ownEnd,
    ASSIGNED: {},
    STARTING: {},
    RUNNING: {},
    LOST: { reschedule: 'always', kill: true },
    PREEMPTING: { thenLost: true, reschedule: 'always', kill: true },
    RESTARTING: { thenLost: true, reschedule: 'always', kill: true },
    DRAINING: { thenLost: true, reschedule: 'always', kill: true },
    KILLING: { thenLost: true, kill: true },
  },
  PREEMPTING: stoppingToBeReplaced,
  RESTARTING: stoppingToBeReplaced,
  DRAINING: stoppingToBeReplaced,
  KILLING: {
    FINISHED: {},
    FAILED: {},
    KILLED: {},
    LOST: {},
    PARTITIONED: { thenLost: true, kill: true },
  },
};

function decide(from: Status | undefined, to: Status): Transition {
  if (from === to) return { result: 'NOOP' };
  const accepted = from && ACCEPTED[from]?.[to];
  if (accepted) return { result: 'SUCCESS', ...accepted };

  const claimsToLive = to === 'ASSIGNED' || to === 'STARTING' || to === 'RUNNING';
  const shouldBeGone = from === undefined || isStopping(from) || isEnded(from);
  return claimsToLive && shouldBeGone
    ? { result: 'ILLEGAL_WITH_SIDE_EFFECTS', kill: true }
    : { result: 'ILLEGAL' };
}

const TABLE = new Map(
  [undefined, ...STATUSES].map((from) => [
    from,
    new Map(STATUSES.map((to) => [to, decide(from, to)])),
  ]),
);

/** `from` is undefined for a task that is not stored. */
export function transition(from: Status | undefined, to: Status): Transition {
  return TABLE.get(from)!.get(to)!;
}

/** For a job that must never run twice: a task out of reach stays stopping until its host answers. */
export function withoutPresumingLoss(rule: Transition, to: Status): Transition {
  if (!rule.thenLost) return rule;
  return to === 'PARTITIONED' ? { result: 'NOOP' } : { result: 'SUCCESS', kill: true };
}
