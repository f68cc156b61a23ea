import { must } from '../model/errors.ts';
import { ensure } from '../model/maps.ts';
import type { Status } from '../model/status.ts';
import {
  type Condition,
  type Config,
  type Eviction,
  type Lineage,
  NO_LINEAGE,
  NONE,
  type Outcome,
  type Task,
  type TaskEvent,
} from '../model/task.ts';
import type { Codec } from './table.ts';

/** Fields at their defaults are left out: tasks are nearly all of what is written. */
interface StoredTask {
  readonly id: string;
  readonly config: number;
  readonly instance: number;
  readonly status: Status;
  readonly events: [status: Status, atMs: number, message?: string][];
  readonly lineage?: Lineage;
  readonly host?: string;
  readonly ports?: readonly number[];
  readonly gpus?: readonly number[];
  readonly dueAtMs?: number;
  readonly timesPartitioned?: number;
  readonly outgoing?: true;
  readonly borrowed?: true;
  readonly eviction?: Eviction;
  readonly condition?: Condition;
  readonly outcome?: Outcome;
}

/** Makes the compiler ask for every field, even one that is optional. */
type EveryField<T> = Record<keyof T, unknown>;

/** The fields that `encode` writes. It does not compile while a task has another. */
type Written =
  | 'key'
  | 'id'
  | 'config'
  | 'instance'
  | 'status'
  | 'event'
  | 'lineage'
  | 'host'
  | 'ports'
  | 'gpus'
  | 'dueAtMs'
  | 'timesPartitioned'
  | 'outgoing'
  | 'borrowed'
  | 'eviction'
  | 'condition'
  | 'outcome';

/** Written by hand, at a third of the cost of building an object for `JSON.stringify`. */
function encode(task: Task): string {
  const { id } = task satisfies object & Record<Exclude<keyof Task, Written>, never>;
  let events = '';
  for (let event: TaskEvent | undefined = task.event; event; event = event.previous) {
    const message = event.message === undefined ? '' : `,${JSON.stringify(event.message)}`;
    events = `["${event.status}",${event.atMs}${message}]${events && ','}${events}`;
  }
  // An id holds only characters that JSON leaves alone.
  let text = `{"id":"${id}","config":${task.config.key},"instance":${task.instance}`;
  text += `,"status":"${task.status}","events":[${events}]`;
  if (task.lineage !== NO_LINEAGE) text += field('lineage', task.lineage);
  if (task.host !== undefined) text += field('host', task.host);
  if (task.ports.length > 0) text += field('ports', task.ports);
  if (task.gpus.length > 0) text += field('gpus', task.gpus);
  if (task.dueAtMs !== undefined) text += `,"dueAtMs":${task.dueAtMs}`;
  if (task.timesPartitioned > 0) text += field('timesPartitioned', task.timesPartitioned);
  if (task.outgoing) text += field('outgoing', true);
  if (task.borrowed) text += field('borrowed', true);
  if (task.eviction) text += field('eviction', task.eviction);
  if (task.condition) text += field('condition', task.condition);
  if (task.outcome) text += field('outcome', task.outcome);
  return `${text}}`;
}

const field = <Name extends keyof StoredTask>(name: Name, value: StoredTask[Name]): string =>
  `,"${name}":${JSON.stringify(value)}`;

export function taskCodec(configAt: (key: number) => Config): Codec<Task> {
  // One copy of each host name, rather than one for each task.
  const hostNames = new Map<string, string>();

  function decode(key: number, data: string): Task {
    const stored = JSON.parse(data) as StoredTask;
    let event: TaskEvent | undefined;
    for (const [status, atMs, message] of stored.events) {
      event = { status, atMs, message, previous: event } satisfies EveryField<TaskEvent>;
    }
    return {
      key,
      id: stored.id,
      config: configAt(stored.config),
      instance: stored.instance,
      status: stored.status,
      event: must(event, 'the first event of a task'),
      lineage: stored.lineage ?? NO_LINEAGE,
      host: stored.host && ensure(hostNames, stored.host, String),
      ports: stored.ports ?? NONE,
      gpus: stored.gpus ?? NONE,
      dueAtMs: stored.dueAtMs,
      timesPartitioned: stored.timesPartitioned ?? 0,
      outgoing: stored.outgoing ?? false,
      borrowed: stored.borrowed ?? false,
      eviction: stored.eviction,
      condition: stored.condition,
      outcome: stored.outcome,
    } satisfies EveryField<Task>;
  }

  return { encode, decode };
}
