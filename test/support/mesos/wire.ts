/** The calls of Mesos' v1 APIs. What does not parse here is a 400 there; unknown fields pass. */
import { z } from 'zod';

const id = z.object({ value: z.string() });
const int64 = z.union([z.number().refine(Number.isInteger), z.string().regex(/^-?\d+$/)]);
const duration = z.object({ nanoseconds: int64.transform(Number) });
const uuid = z.base64().refine((text) => Buffer.from(text, 'base64').length === 16, 'not a UUID');
const labels = z.object({
  labels: z.array(z.object({ key: z.string(), value: z.string().optional() })).default([]),
});
const killPolicy = z.object({ grace_period: duration.optional() });
const filters = z.object({ refuse_seconds: z.number().default(5) }).prefault({});
const list = <T extends z.ZodType>(item: T) => z.array(item).default([]);

const resource = z.object({
  name: z.string(),
  type: z.enum(['SCALAR', 'RANGES', 'SET', 'TEXT']),
  scalar: z.object({ value: z.number() }).optional(),
  ranges: z.object({ range: list(z.object({ begin: z.int().min(0), end: z.int() })) }).optional(),
  role: z.string().optional(),
  reservation: z.object({ principal: z.string().optional() }).optional(),
  reservations: z
    .array(
      z.object({
        type: z.enum(['STATIC', 'DYNAMIC']),
        role: z.string(),
        principal: z.string().optional(),
      }),
    )
    .optional(),
  allocation_info: z.object({ role: z.string() }).optional(),
  revocable: z.object({}).optional(),
  disk: z.looseObject({}).optional(),
});

const command = z.object({
  value: z.string().optional(),
  shell: z.boolean().default(true),
  arguments: list(z.string()),
  uris: list(z.looseObject({ value: z.string() })),
  environment: z
    .object({ variables: list(z.object({ name: z.string(), value: z.string() })) })
    .optional(),
});

const executorInfo = z.looseObject({
  executor_id: id,
  framework_id: id.optional(),
  type: z.enum(['UNKNOWN', 'DEFAULT', 'CUSTOM']).optional(),
  command: command.optional(),
  resources: list(resource),
  shutdown_grace_period: duration.optional(),
  labels: labels.optional(),
});

const taskInfo = z.looseObject({
  name: z.string(),
  task_id: id,
  agent_id: id,
  resources: list(resource),
  executor: executorInfo.optional(),
  command: command.optional(),
  kill_policy: killPolicy.optional(),
  data: z.base64().optional(),
  labels: labels.optional(),
  discovery: z.looseObject({ visibility: z.enum(['FRAMEWORK', 'CLUSTER', 'EXTERNAL']) }).optional(),
});

const frameworkInfo = z.looseObject({
  id: id.optional(),
  user: z.string(),
  name: z.string(),
  checkpoint: z.boolean().default(false),
  failover_timeout: z.number().default(0),
  role: z.string().optional(),
  roles: list(z.string()),
  principal: z.string().optional(),
  capabilities: list(z.object({ type: z.string() })),
});

const TERMINAL = 'FINISHED FAILED KILLED ERROR LOST DROPPED GONE GONE_BY_OPERATOR'.split(' ');
const OTHER = 'STAGING STARTING RUNNING KILLING UNREACHABLE UNKNOWN'.split(' ');

export const isTerminal = (state: string) => TERMINAL.includes(state.replace('TASK_', ''));

const status = z.object({
  task_id: id,
  state: z.enum([...TERMINAL, ...OTHER].map((name) => `TASK_${name}`)),
  source: z.enum(['SOURCE_MASTER', 'SOURCE_AGENT', 'SOURCE_EXECUTOR']).optional(),
  reason: z.string().startsWith('REASON_').optional(),
  message: z.string().optional(),
  data: z.base64().optional(),
  healthy: z.boolean().optional(),
  agent_id: id.optional(),
  executor_id: id.optional(),
  timestamp: z.number().optional(),
  uuid: uuid.optional(),
  unreachable_time: duration.optional(),
});

const call = <T extends string, S extends z.ZodRawShape>(type: T, body: S) =>
  z.object({ type: z.literal(type), framework_id: id, ...body });
const roles = z.object({ roles: list(z.string()) }).prefault({});
const inverse = z.object({ inverse_offer_ids: list(id), filters });
const operation = z.object({
  type: z.string(),
  launch: z.object({ task_infos: list(taskInfo) }).optional(),
});

export const schedulerCall = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('SUBSCRIBE'),
    framework_id: id.optional(),
    subscribe: z.object({ framework_info: frameworkInfo, suppressed_roles: list(z.string()) }),
  }),
  call('TEARDOWN', {}),
  call('ACCEPT', {
    accept: z.object({ offer_ids: list(id), operations: list(operation), filters }),
  }),
  call('DECLINE', { decline: z.object({ offer_ids: list(id), filters }) }),
  call('ACCEPT_INVERSE_OFFERS', { accept_inverse_offers: inverse }),
  call('DECLINE_INVERSE_OFFERS', { decline_inverse_offers: inverse }),
  call('SUPPRESS', { suppress: roles }),
  call('REVIVE', { revive: roles }),
  call('ACKNOWLEDGE', { acknowledge: z.object({ agent_id: id, task_id: id, uuid }) }),
  call('KILL', {
    kill: z.object({ task_id: id, agent_id: id.optional(), kill_policy: killPolicy.optional() }),
  }),
  call('MESSAGE', { message: z.object({ agent_id: id, executor_id: id, data: z.base64() }) }),
  call('RECONCILE', {
    reconcile: z.object({ tasks: list(z.object({ task_id: id, agent_id: id.optional() })) }),
  }),
]);

const update = z.object({
  status: status
    .extend({ uuid, source: z.literal('SOURCE_EXECUTOR') })
    .refine(({ state }) => state !== 'TASK_STAGING', 'an executor may not send TASK_STAGING'),
});

export const executorCall = z.discriminatedUnion('type', [
  call('SUBSCRIBE', {
    executor_id: id,
    subscribe: z.object({
      unacknowledged_tasks: list(taskInfo),
      unacknowledged_updates: list(update),
    }),
  }),
  call('UPDATE', { executor_id: id, update }),
]);

export type Resource = z.output<typeof resource>;
export type ExecutorInfo = z.output<typeof executorInfo>;
export type TaskInfo = z.output<typeof taskInfo>;
export type FrameworkInfo = z.output<typeof frameworkInfo>;
export type Status = z.output<typeof status>;
export type Call = z.output<typeof schedulerCall>;
export type CallOf<T> = Extract<Call, { type: T }>;
export type ExecutorCall = z.output<typeof executorCall>;
/** A status without what its sender fills in. */
export type News = Omit<Status, 'task_id'>;

/** Something that Mesos turned down. `offer` and `stream` can also befall a faultless framework in a race. */
export interface Refusal {
  readonly kind: 'call' | 'credentials' | 'stream' | 'subscription' | 'offer' | 'task' | 'executor';
  readonly message: string;
}
