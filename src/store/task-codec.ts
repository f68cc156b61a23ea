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
  readonly eviction?: Eviction;
  readonly condition?: Condition;
  readonly outcome?: Outcome;
}

/** Makes the compiler ask for every field, even one that is optional. */
type EveryField<T> = Record<keyof T, unknown>;

/** Written by hand, at a third of the cost of building an object for `JSON.stringify`. */
function encode(task: Task): string {
  const { id, config, instance, status, lineage, host, ports, gpus, dueAtMs } = task;
  const { timesPartitioned, outgoing, eviction, condition, outcome } = task;
  let events = '';
  for (let event: TaskEvent | undefined = task.event; event; event = event.previous) {
    const message = event.message === undefined ? '' : `,${JSON.stringify(event.message)}`;
    events = `["${event.status}",${event.atMs}${message}]${events && ','}${events}`;
  }
  // Its type makes the compiler ask for every field that a task has.
  const parts: Record<Exclude<keyof Task, 'key'>, string> = {
    // An id holds only characters that JSON leaves alone.
    id: `"id":"${id}"`,
    config: `,"config":${config.key}`,
    instance: `,"instance":${instance}`,
    status: `,"status":"${status}"`,
    event: `,"events":[${events}]`,
    lineage: lineage === NO_LINEAGE ? '' : field('lineage', lineage),
    host: host === undefined ? '' : field('host', host),
    ports: ports.length > 0 ? field('ports', ports) : '',
    gpus: gpus.length > 0 ? field('gpus', gpus) : '',
    dueAtMs: dueAtMs === undefined ? '' : `,"dueAtMs":${dueAtMs}`,
    timesPartitioned: timesPartitioned > 0 ? field('timesPartitioned', timesPartitioned) : '',
    outgoing: outgoing ? field('outgoing', true) : '',
    eviction: eviction ? field('eviction', eviction) : '',
    condition: condition ? field('condition', condition) : '',
    outcome: outcome ? field('outcome', outcome) : '',
  };
  let text = '{';
  for (const name in parts) text += parts[name as keyof typeof parts];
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
      eviction: stored.eviction,
      condition: stored.condition,
      outcome: stored.outcome,
    } satisfies EveryField<Task>;
  }

  return { encode, decode };
}
