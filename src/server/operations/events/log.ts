import type { Clock } from '../../../model/clock.ts';
import { roleOf } from '../../../model/job.ts';
import { Ring } from '../../../model/ring.ts';
import { trimFairly } from '../../../model/shared-history.ts';
import { EVENT_TYPES, type EventType } from '../../../protocol/events.ts';
import { ChangeSignal } from '../readers.ts';
import { type Content, type Filter, idOf, LoggedEvent } from './event.ts';

interface TypeLog {
  events: Ring<LoggedEvent>;
  /** The sequence number of the newest event that is no longer kept, of any role and of each. */
  dropped: number;
  readonly droppedOfRole: Map<string | undefined, number>;
  readonly listeners: ((event: LoggedEvent) => void)[];
}

/**
 * The newest events of this server's term, in memory. Each type is kept apart, so that a burst of
 * placements pushes out no failure or update, and costs nothing to those who read only these.
 * Within a type, the role with the most events loses its oldest.
 */
export class EventLog {
  readonly epoch: number;
  readonly changeSignal = new ChangeSignal();
  readonly #clock: Clock;
  readonly #keep: number;
  /** A little more than is kept, since trimming looks at every event and so is done in batches. */
  readonly #capacity: number;
  readonly #typeLogs: ReadonlyMap<EventType, TypeLog>;
  #sequence = 0;

  constructor(epoch: number, keptOfEachType: number, clock: Clock) {
    this.epoch = epoch;
    this.#clock = clock;
    this.#keep = keptOfEachType;
    this.#capacity = keptOfEachType + Math.floor(keptOfEachType / 8) + 1;
    this.#typeLogs = new Map(
      EVENT_TYPES.map((type) => [
        type,
        { events: new Ring(this.#capacity), dropped: 0, droppedOfRole: new Map(), listeners: [] },
      ]),
    );
  }

  /** That of the newest event; 0 before the first. */
  get sequence(): number {
    return this.#sequence;
  }

  get latest(): string {
    return idOf(this.epoch, this.#sequence);
  }

  add(type: EventType, content: Content): void {
    const atMs = content.atMs ?? this.#clock.now();
    const event = new LoggedEvent(this.epoch, ++this.#sequence, type, atMs, content);
    const typeLog = this.#typeLogs.get(type)!;
    typeLog.events.push(event);
    if (typeLog.events.end === this.#capacity) this.#trim(typeLog);
    for (const listener of typeLog.listeners) listener(event);
    this.changeSignal.notify();
  }

  /** `listener` runs inside the scheduler's work, so it may do no more than queue the event. */
  listen(filter: Filter, listener: (event: LoggedEvent) => void): void {
    for (const { listeners } of this.#typeLogsOf(filter)) {
      listeners.push((event) => event.isAbout(filter) && listener(event));
    }
  }

  /** Whether every event of the filter's types and role after this one is still kept. */
  reachesBackTo(sequence: number, filter: Filter): boolean {
    const role = filter.job === undefined ? filter.role : roleOf(filter.job);
    return this.#typeLogsOf(filter).every(
      ({ dropped, droppedOfRole }) =>
        (role === undefined ? dropped : (droppedOfRole.get(role) ?? 0)) <= sequence,
    );
  }

  /** The events of the filter's types beyond `sequence`. The log must not change meanwhile. */
  *walk(sequence: number, toward: 'newer' | 'older', filter: Filter): Generator<LoggedEvent> {
    const step = toward === 'newer' ? 1 : -1;
    const heads = this.#typeLogsOf(filter).flatMap(({ events }) => {
      const index =
        toward === 'newer'
          ? events.search((event) => event.sequence > sequence)
          : events.search((event) => event.sequence >= sequence) - 1;
      const event = events.at(index);
      return event ? [{ events, index, event }] : [];
    });
    while (heads.length > 0) {
      const head = heads.reduce((a, b) =>
        (b.event.sequence - a.event.sequence) * step < 0 ? b : a,
      );
      yield head.event;
      const next = head.events.at((head.index += step));
      if (next) head.event = next;
      else heads.splice(heads.indexOf(head), 1);
    }
  }

  #trim(typeLog: TypeLog): void {
    const all = Array.from({ length: this.#capacity }, (_, i) => typeLog.events.at(i)!);
    const { kept, dropped } = trimFairly(all, this.#keep, ({ role }) => role ?? '');
    for (const { role, sequence } of dropped) typeLog.droppedOfRole.set(role, sequence);
    typeLog.dropped = Math.max(typeLog.dropped, dropped.at(-1)!.sequence);
    typeLog.events = new Ring(this.#capacity);
    for (const event of kept) typeLog.events.push(event);
  }

  #typeLogsOf({ types = EVENT_TYPES }: Filter): TypeLog[] {
    return types.map((type) => this.#typeLogs.get(type)!);
  }
}
