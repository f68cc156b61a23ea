/**
 * Aurora's job structs as decoded values: enums are names, unions are objects with one key, i64 is
 * a number, and any field may be absent.
 */
import { z } from 'zod';

const struct = <Shape extends z.ZodRawShape>(shape: Shape) => z.object(shape).partial();
const [text, flag, i32, i64] = [z.string(), z.boolean(), z.int32(), z.int()];
const isUnion = (members: object): boolean => Object.keys(members).length <= 1;
const union = <Shape extends z.ZodRawShape>(shape: Shape) =>
  struct(shape).refine(isUnion, 'give only one member');

const jobKey = struct({ role: text, environment: text, name: text });
const identity = struct({ user: text });

const container = union({
  mesos: struct({
    image: union({
      docker: struct({ name: text, tag: text }),
      appc: struct({ name: text, imageId: text }),
    }),
    volumes: z.array(struct({ containerPath: text, hostPath: text, mode: z.enum(['RW', 'RO']) })),
  }),
  docker: struct({ image: text, parameters: z.array(struct({ name: text, value: text })) }),
});

const slaPolicy = union({
  percentageSlaPolicy: struct({ percentage: z.number(), durationSecs: i64 }),
  countSlaPolicy: struct({ count: i64, durationSecs: i64 }),
  coordinatorSlaPolicy: struct({ coordinatorUrl: text, statusKey: text }),
});

const taskConfig = struct({
  job: jobKey,
  owner: identity,
  isService: flag,
  priority: i32,
  maxTaskFailures: i32,
  production: flag,
  tier: text,
  resources: z.array(
    union({ numCpus: z.number(), ramMb: i64, diskMb: i64, namedPort: text, numGpus: i64 }),
  ),
  constraints: z.array(
    struct({
      name: text,
      constraint: union({
        value: struct({ negated: flag, values: z.array(text) }),
        limit: struct({ limit: i32 }),
      }),
    }),
  ),
  mesosFetcherUris: z.array(struct({ value: text, extract: flag, cache: flag, outputFile: text })),
  taskLinks: z.record(text, text),
  contactEmail: text,
  executorConfig: struct({ name: text, data: text }),
  metadata: z.array(struct({ key: text, value: text })),
  partitionPolicy: struct({ reschedule: flag, delaySecs: i64 }),
  slaPolicy,
  container,
});

export const jobConfiguration = struct({
  key: jobKey,
  owner: identity,
  cronSchedule: text,
  cronCollisionPolicy: z.enum(['KILL_EXISTING', 'CANCEL_NEW', 'RUN_OVERLAP']),
  taskConfig,
  instanceCount: i32,
});

export type Container = z.output<typeof container>;
export type SlaPolicy = z.output<typeof slaPolicy>;
export type TaskConfig = z.output<typeof taskConfig>;
export type JobConfiguration = z.output<typeof jobConfiguration>;

export interface JobUpdateSettings {
  updateGroupSize?: number;
  maxPerInstanceFailures?: number;
  maxFailedInstances?: number;
  minWaitInInstanceRunningMs?: number;
  rollbackOnFailure?: boolean;
  updateOnlyTheseInstances?: { first?: number; last?: number }[];
  waitForBatchCompletion?: boolean;
  blockIfNoPulsesAfterMs?: number;
  slaAware?: boolean;
  updateStrategy?: {
    queueStrategy?: { groupSize?: number };
    batchStrategy?: { groupSize?: number; autopauseAfterBatch?: boolean };
    varBatchStrategy?: { groupSizes?: number[]; autopauseAfterBatch?: boolean };
  };
}

export const THERMOS_EXECUTOR = 'AuroraExecutor';
export const MAX_I32 = 2 ** 31 - 1;
