/** Reads `executorConfig.data`, the JSON that told Aurora's executor, Thermos, what to run. */
import { z } from 'zod';
import { messageOf } from '../model/errors.ts';
import { whyTooComplex } from '../model/json-bounds.ts';
import { check } from '../model/schema.ts';
import { refuse } from './translation.ts';

const MAX_LIST = 1000;
const list = <T extends z.ZodType>(item: T): z.ZodArray<T> => z.array(item).max(MAX_LIST);
const seconds = z.number().min(0);
const count = z.int().min(0);

const process = z.object({
  name: z.string(),
  cmdline: z.string(),
  max_failures: count.default(1),
  daemon: z.boolean().default(false),
  ephemeral: z.boolean().default(false),
  final: z.boolean().default(false),
  min_duration: seconds.default(5),
  logger: z
    .object({ destination: z.string().default('file'), mode: z.string().default('standard') })
    .optional(),
});

const httpChecker = z.object({
  endpoint: z.string().default('/health'),
  expected_response: z.string().default('ok'),
  expected_response_code: count.default(0),
});

const payload = z.object({
  task: z.object({
    processes: list(process).min(1),
    constraints: list(z.object({ order: list(z.string()).default([]) })).default([]),
    max_failures: count.default(1),
    max_concurrency: count.default(0),
    finalization_wait: seconds.default(30),
  }),
  // Clients before 0.12 put the HTTP checker's fields here.
  health_check_config: httpChecker
    .extend({
      initial_interval_secs: seconds.default(15),
      interval_secs: seconds.positive().default(10),
      timeout_secs: seconds.default(1),
      max_consecutive_failures: count.default(0),
      min_consecutive_successes: count.default(1),
      health_checker: z
        .object({
          http: httpChecker.optional(),
          shell: z.object({ shell_command: z.string() }).optional(),
        })
        .default({}),
    })
    .prefault({}),
  lifecycle: z
    .object({
      http: z
        .object({
          port: z.string().default('health'),
          graceful_shutdown_endpoint: z.string().default('/quitquitquit'),
          shutdown_endpoint: z.string().default('/abortabortabort'),
          graceful_shutdown_wait_secs: seconds.default(5),
          shutdown_wait_secs: seconds.default(5),
        })
        .optional(),
    })
    .prefault({ http: {} }),
  announce: z
    .object({
      primary_port: z.string().default('http'),
      portmap: z.record(z.string(), z.union([z.string(), z.int()])).optional(),
      zk_path: z.string().optional(),
    })
    .optional(),
  /** Only in a payload that Boreal wrote: the native task that it describes. */
  boreal: z.looseObject({}).optional(),
});

export type Payload = z.output<typeof payload>;
export type PayloadInput = z.input<typeof payload>;

/** Go writes null for an empty list. A reviver would take ten times as long as the parsing. */
function dropNulls(value: unknown): void {
  if (typeof value !== 'object' || value === null) return;
  if (Array.isArray(value)) return value.forEach(dropNulls);
  for (const [key, member] of Object.entries(value)) {
    if (member === null) Reflect.deleteProperty(value, key);
    else dropNulls(member);
  }
}

export function readPayload(data: string): Payload {
  const excess = whyTooComplex(data);
  if (excess) refuse(`executorConfig.data is too large: ${excess}.`);
  let json: unknown;
  try {
    json = JSON.parse(data);
  } catch (error) {
    refuse(`executorConfig.data is not a Thermos task in JSON: ${messageOf(error)}`);
  }
  dropNulls(json);
  const checked = check(payload, json);
  if ('value' in checked) return checked.value;
  const { path, message } = checked.mistakes[0]!;
  return refuse(`${['executorConfig.data', ...path].join('.')}: ${message}`);
}
