import { timeOf } from '../../../model/clock.ts';
import type { ClusterEvent, EventType, Gap } from '../../../protocol/events.ts';
import { redact, type ShowsContent } from '../access/redaction.ts';

/** An event or a gap, ready to be sent. */
export interface Notice {
  readonly id: string;
  readonly type: EventType | 'gap';
  readonly json: string;
  /** The role that it is about, where that is known. */
  readonly role?: string;
}

export interface Subject {
  readonly job?: string;
  readonly role?: string;
  readonly host?: string;
}

/** An event must pass every part that is given. */
export interface Filter extends Subject {
  readonly types?: readonly EventType[];
}

/** Formats the events about one kind of row. */
export interface EventFormat<R, Event extends ClusterEvent = ClusterEvent> {
  subjectOf(row: R): Subject;
  /** `row` is the row after the change, or the one that was deleted. */
  dataOf(row: R, before: R | undefined): Event['data'];
  /** When it happened, if the row knows. */
  timeOf?(row: R, before: R | undefined): number | undefined;
}

export interface Source<R, Event extends ClusterEvent = ClusterEvent>
  extends EventFormat<R, Event> {
  /** Called for every change, so it must be quick. Undefined if the change is no event. */
  typeOf(before: R | undefined, after: R | undefined): Event['type'] | undefined;
  /** The part of a row that the log keeps, where the whole could be large and outlive its job. */
  kept?(row: R): R;
}

export const idOf = (epoch: number, sequence: number): string => `${epoch}-${sequence}`;

export function placeOf(id: string): { epoch: number; sequence: number } {
  const [epoch = 0, sequence = 0] = id.split('-').map(Number);
  return { epoch, sequence };
}

/**
 * Rows are immutable, so an event only points at them, and is formatted only if someone reads it.
 */
export class LoggedEvent<R = unknown> implements Notice {
  readonly epoch: number;
  readonly sequence: number;
  readonly type: EventType;
  readonly role: string | undefined;
  readonly #committedAtMs: number;
  readonly #format: EventFormat<R>;
  readonly #row: R;
  readonly #before: R | undefined;
  #json: string | undefined;
  #redactedJson: string | undefined;

  constructor(
    place: { readonly epoch: number; readonly sequence: number },
    type: EventType,
    committedAtMs: number,
    format: EventFormat<R>,
    row: R,
    before: R | undefined,
  ) {
    this.epoch = place.epoch;
    this.sequence = place.sequence;
    this.type = type;
    this.role = format.subjectOf(row).role;
    this.#committedAtMs = committedAtMs;
    this.#format = format;
    this.#row = row;
    this.#before = before;
  }

  get id(): string {
    return idOf(this.epoch, this.sequence);
  }

  get view(): ClusterEvent {
    const atMs = this.#format.timeOf?.(this.#row, this.#before) ?? this.#committedAtMs;
    const data = this.#format.dataOf(this.#row, this.#before);
    const timestamp = timeOf(atMs);
    return { id: this.id, type: this.type, timestamp, data } as ClusterEvent;
  }

  get json(): string {
    return (this.#json ??= JSON.stringify(this.view));
  }

  jsonFor(shows: ShowsContent): string {
    const { role } = this;
    if (role === undefined || shows(role)) return this.json;
    return (this.#redactedJson ??= JSON.stringify(redact(this.view, () => false)));
  }

  isAbout({ job, role, host }: Subject): boolean {
    if ((job ?? role ?? host) === undefined) return true;
    const subject = this.#format.subjectOf(this.#row);
    return (
      (job === undefined || job === subject.job) &&
      (role === undefined || role === subject.role) &&
      (host === undefined || host === subject.host)
    );
  }
}

const CAUSES: Readonly<Record<Gap['data']['reason'], string>> = {
  behind: 'Events came faster than they were taken, and some were dropped',
  restart: 'The server has restarted, and events from before may have been missed',
  'unknown-cursor': 'This server has given out no such id',
  undeliverable: 'An event could not be delivered in the time allowed, and was dropped',
};

/** `id` is that of the last event that may have been missed. */
export function gapAt(id: string, reason: Gap['data']['reason'], nowMs: number): Notice {
  const data = { reason, detail: `${CAUSES[reason]}; read the state again.` };
  const gap: Gap = { id, type: 'gap', timestamp: timeOf(nowMs), data };
  return { id, type: 'gap', json: JSON.stringify(gap) };
}
