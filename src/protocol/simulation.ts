/** A what-if question, and its answer. */
import { z } from 'zod';
import type { RefusalCode } from '../model/errors.ts';
import { flag, keyPart, count as positive, wholeNumber } from '../model/field-types.ts';
import { MAX_JOBS_AT_ONCE } from '../model/job.ts';
import { jobSchema } from '../model/job-schema.ts';
import { PLACEMENT_POLICIES } from '../model/placement.ts';
import { fields, oneOf } from '../model/schema.ts';
import { duration } from '../model/units.ts';
import { MAX_HOSTS, simulatedHostsSchema } from './host-file.ts';
import { amounts, hidden, quota, quotaRequest } from './rest.ts';

/** In each list of instances or hosts. The totals count them all. */
export const MAX_LISTED = 10_000;
/** In each list whose reasons take a pass over the hosts. */
export const MAX_EXPLAINED = 200;
const MAX_COPIED = 100;
const MAX_QUOTAS = 1000;

const name = z.string('must be text').min(1, 'is empty').max(512, 'is too long');
const hostChoices = z
  .array(name, 'must be a list, such as [h1, rack=a]')
  .max(MAX_HOSTS, `give at most ${MAX_HOSTS}`)
  .default([]);

export const question = fields({
  fail: hostChoices.describe('Hosts that die, each a name or attribute=value.'),
  drain: hostChoices.describe('Hosts that are drained, named in the same way.'),
  deadline: duration.optional().describe('Of those drains.'),
  add: simulatedHostsSchema.optional().describe('Hosts that join.'),
  addLike: z
    .array(fields({ host: name, count: positive }), 'must be a list of { host, count }')
    .max(MAX_COPIED, `give at most ${MAX_COPIED}`)
    .refine(
      (all) => all.reduce((sum, each) => sum + each.count, 0) <= MAX_HOSTS,
      `add at most ${MAX_HOSTS} hosts`,
    )
    .default([])
    .describe('Hosts that join, with the size and attributes of a known one.'),
  quotas: z
    .record(keyPart('a role'), quotaRequest, 'must be roles with amounts')
    .refine((all) => Object.keys(all).length <= MAX_QUOTAS, `give at most ${MAX_QUOTAS} roles`)
    .default({})
    .describe('By role. An amount or a weight that is left out stays as it is.'),
  jobs: z
    .array(jobSchema, 'must be a list of jobs')
    .max(MAX_JOBS_AT_ONCE, `send at most ${MAX_JOBS_AT_ONCE} jobs at once`)
    .default([])
    .describe('Jobs that are submitted, all or none.'),
  fit: fields({ job: name.optional(), spec: jobSchema.optional() })
    .refine(({ job, spec }) => !job !== !spec, 'give one of job and spec')
    .optional()
    .describe('Afterwards, how many more tasks fit: of a known job, or of this one.'),
  fewestHosts: flag.default(false).describe('Afterwards, how few hosts would hold the work.'),
  policy: oneOf(PLACEMENT_POLICIES).optional().describe("In place of the cluster's own."),
  seed: z.int32(wholeNumber).default(1),
}).refine(({ drain, deadline }) => deadline === undefined || drain.length > 0, {
  path: ['deadline'],
  error: 'is for a drain; name the hosts to drain, or remove it',
});

const count = z.int();
const instance = { job: z.string(), instance: z.int() };
const gang = z.literal(true).optional().describe('The job is a gang.');
const share = z.number().describe('From 0 to 1.');

const census = z.object({
  hosts: count.describe('Connected, and not drained, draining or closed by its engine.'),
  tasks: count.describe('On connected hosts.'),
  waiting: count.describe('Tasks that have no host, or whose host is lost.'),
  capacity: amounts,
  allocated: z.object({ cpu: share, ram: share, disk: share, gpu: share }),
});

const departure = z.object({
  ...instance,
  gang,
  from: z.string(),
  cause: z
    .enum(['drain', 'failure', 'preemption', 'update', 'rebalance', 'gang'])
    .describe('gang: another member left.'),
  preemptedBy: z.string().optional().describe('A job.'),
  outcome: z.enum(['moves', 'waits', 'stops']).describe('stops: no task is meant to follow it.'),
  to: z.string().optional(),
  downMs: count.optional().describe('Until its successor runs. 0 if that ran first.'),
});

const obstacle = z.object({ reason: z.string(), hosts: count });

const waiting = z.object({
  job: z.string(),
  instances: z.string().describe('Ranges, such as 0-2,5.'),
  count,
  gang,
  already: count.describe('Those of them that were waiting before.'),
  serving: count.describe('Those whose old task goes on running meanwhile.'),
  reason: z.string(),
  obstacles: z.array(obstacle).describe('How many hosts each rules out. For the first few jobs.'),
  suggestions: z.array(z.string()),
  hidden,
});

const breach = z.object({
  job: z.string(),
  required: count,
  lowest: count.describe('The fewest instances that are up.'),
  forMs: count.nullable().describe('How long it is short. null if it stays so.'),
});

const drain = z.object({
  host: z.string(),
  afterMs: count.nullable().describe('When it is empty. null if never.'),
  left: count,
});

const fit = z.object({
  job: z.string(),
  each: amounts,
  count: count.describe('That find room without preempting.'),
  gangs: count.optional().describe('Of a gang: how many whole ones those tasks make.'),
  gangSize: count.optional(),
  isAtLeast: z.boolean().describe('Counting stopped before the room ran out.'),
  hosts: count.describe('That take one or more.'),
  withinQuota: count.optional().describe("How many the role's quota allows, if it limits them."),
  obstacles: z.array(obstacle).describe('What keeps the next one off each host.'),
});

const fewestHosts = z.object({
  count: count.describe('Hosts on which the tasks were placed.'),
  atLeast: count.describe('No placement could use fewer: their resources would not add up.'),
  inUse: count.describe('Hosts that have a task now, other than of a system job.'),
  tasks: count,
  unplaced: count.describe('Tasks for which no host in service was found.'),
  spare: z.array(z.string()).describe('The hosts that are left over.'),
});

export const prediction = z.object({
  source: z.enum(['live', 'backup', 'files']),
  at: z.iso.datetime().optional().describe('When the cluster was as the simulation found it.'),
  policy: z.enum(PLACEMENT_POLICIES),
  seed: z.int(),
  summary: z.string(),
  harmless: z
    .boolean()
    .describe(
      'Nothing is refused, preempted, delayed or newly left waiting, no SLA breaks, the drains end, and no update fails.',
    ),
  settledAfterMs: count.nullable().describe('In virtual time. null if it was still busy.'),
  before: census,
  after: census,
  totals: z.object({
    displaced: count.describe('All departures.'),
    moved: count,
    started: count,
    stopped: count,
    preempted: count,
    newlyWaiting: count,
    delayed: count.describe('Newly waiting for a minute or more, until batch tasks have ended.'),
    slasBroken: count,
    stuck: count,
  }),
  longestDelayMs: count.describe('The longest wait of those that are delayed, or 0.'),
  refusals: z.array(z.string()).describe('Changes that the server would refuse. The rest go on.'),
  departures: z.array(departure).describe('Instances that leave a host, preempted ones first.'),
  starts: z
    .array(z.object({ ...instance, gang, host: z.string(), afterMs: count }))
    .describe('Instances that had no host, and when they get one.'),
  waiting: z.array(waiting),
  brokenSlas: z.array(breach),
  drains: z.array(drain),
  stuck: z
    .array(z.object({ ...instance, host: z.string(), reason: z.string() }))
    .describe('Tasks that keep a drain from ending.'),
  updates: z.array(
    z.object({ job: z.string(), status: z.string(), message: z.string().optional() }),
  ),
  quotas: z.array(quota).describe('Of the roles that the question concerns, afterwards.'),
  fit: fit.optional(),
  fewestHosts: fewestHosts.optional(),
  assumptions: z.array(z.string()),
});

export const simulationQuery = z.object({
  progress: z.stringbool().default(false).describe('Answer in lines of JSON, with progress first.'),
});

export interface SimulationProgress {
  readonly stage: string;
  readonly done: number;
  /** 0 if it is not known. */
  readonly total: number;
}

/** A line of a simulation's output. Anything but progress is the last line. */
export type SimulationLine =
  | { readonly progress: SimulationProgress }
  | { readonly prediction: Prediction }
  | { readonly refusal: { readonly code: RefusalCode; readonly message: string } };

export type QuestionInput = z.input<typeof question>;
export type Question = z.output<typeof question>;
export type Prediction = z.infer<typeof prediction>;
export type Census = z.infer<typeof census>;
export type Departure = z.infer<typeof departure>;
export type Waiting = z.infer<typeof waiting>;
export type Breach = z.infer<typeof breach>;
export type Fit = z.infer<typeof fit>;
export type FewestHosts = z.infer<typeof fewestHosts>;
