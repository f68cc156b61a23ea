/** The kinds of job, and the facts about each. What a kind does is in its controller (scheduler/controllers). */
export const JOB_KINDS = ['service', 'batch', 'cron', 'system'] as const;

export type JobKind = (typeof JOB_KINDS)[number];

interface KindFacts {
  /** Its tasks are not meant to end, and are replaced whenever they do. */
  readonly longRunning: boolean;
  /** It has one task on each host that suits it, so the hosts decide its count and no task moves. */
  readonly perHost: boolean;
  /** Its tasks are placed apart, over racks and then hosts. */
  readonly spreads: boolean;
  /** It has instances 0 to `instances - 1` at all times, even those that are stopped. */
  readonly fixedInstances: boolean;
  /** An instance that has failed for good stays so, until a change gives it another chance. */
  readonly keepsFailures: boolean;
}

export const KINDS: Readonly<Record<JobKind, KindFacts>> = {
  service: {
    longRunning: true,
    perHost: false,
    spreads: true,
    fixedInstances: true,
    keepsFailures: false,
  },
  batch: {
    longRunning: false,
    perHost: false,
    spreads: false,
    fixedInstances: true,
    keepsFailures: true,
  },
  cron: {
    longRunning: false,
    perHost: false,
    spreads: false,
    fixedInstances: false,
    keepsFailures: false,
  },
  system: {
    longRunning: true,
    perHost: true,
    spreads: false,
    fixedInstances: false,
    keepsFailures: false,
  },
};
