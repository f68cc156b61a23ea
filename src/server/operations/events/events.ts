/** Records what happens in the cluster, once it is durable, and serves it to readers. */
import { SECOND } from '../../../model/clock.ts';
import type { EventPage } from '../../../protocol/events.ts';
import type { ClusterView, Observer } from '../../../scheduler/index.ts';
import type { ReadOnlyTable, Row } from '../../../store/table.ts';
import type { ShowsContent } from '../access/redaction.ts';
import { type Reader, type ReaderSettings, Readers } from '../readers.ts';
import {
  type Filter,
  gapAt,
  idOf,
  type LoggedEvent,
  type Notice,
  placeOf,
  type Source,
} from './event.ts';
import { EventLog } from './log.ts';
import * as sources from './sources.ts';

/** docs/server.md describes each. */
export interface EventSettings extends ReaderSettings {
  readonly keep: number;
}

export const DEFAULT_EVENT_SETTINGS: EventSettings = {
  keep: 20_000,
  maxReaders: 2000,
  heartbeatMs: 15 * SECOND,
};

/** In one turn of a reader. The first is also all that a slow reader has waiting for it. */
const GIVEN_PER_TURN = 500;
const TESTED_PER_TURN = 5000;

/** With no notices, it is a heartbeat. */
export interface Batch {
  readonly notices: readonly Notice[];
  /** Where to resume. It moves on past events that the filter left out. */
  readonly cursor: string;
}

export interface Follower extends Reader {
  readonly shows: ShowsContent;
}

export class Events {
  readonly log: EventLog;
  readonly readers: Readers;
  readonly #cluster: ClusterView;
  #gaps = 0;

  /** Make it before the scheduler's first commit, so that no event of the term is missed. */
  constructor(cluster: ClusterView, epoch: number, settings: EventSettings) {
    this.#cluster = cluster;
    this.log = new EventLog(epoch, settings.keep, cluster.clock);
    this.readers = new Readers(cluster.clock, settings);
    const { tables } = cluster;
    this.#record(tables.tasks, sources.tasks);
    this.#record(tables.jobs, sources.jobs);
    this.#record(tables.hosts, sources.hosts);
    this.#record(tables.quotas, sources.quotas);
    this.#record(tables.runs, sources.runs);
    this.#record(tables.updates, sources.updates);
  }

  /** Gaps that readers have been told of. */
  get gaps(): number {
    return this.#gaps;
  }

  /**
   * Host connections are not stored, so their events come from here, after the commit of the rows
   * that changed with them.
   */
  readonly observe: Observer = (seen) => {
    if (seen.type !== 'host') return;
    const { ledger, store } = this.#cluster;
    const host = ledger.host(seen.name)?.host;
    if (!host) return;
    store.durable().then(
      () => this.log.add(`host.${seen.link}`, sources.hosts.contentOf(host, undefined)),
      () => {},
    );
  };

  /** What happens after `cursor`, or from now, until the reader is `gone`. A heartbeat is first. */
  follow(filter: Filter, cursor: string | undefined, reader: Follower): AsyncIterable<Batch> {
    this.readers.admit(reader);
    return this.#batches(filter, cursor ?? this.log.latest, reader);
  }

  /** Newest first, from before `cursor`. */
  async recent(filter: Filter, limit: number, cursor?: string): Promise<EventPage> {
    const { log } = this;
    const { latest } = log;
    const from = cursor ? placeOf(cursor) : { epoch: log.epoch, sequence: log.sequence + 1 };
    const found: LoggedEvent[] = [];
    let reached = from.epoch === log.epoch ? from.sequence : undefined;
    // One more than is asked for shows whether there is a further page.
    while (reached !== undefined && found.length <= limit) {
      const sequence = reached;
      const turn = await this.readers.inTurn(() =>
        select(log.walk(sequence, 'older', filter), filter, limit + 1 - found.length),
      );
      found.push(...turn.events);
      reached = turn.stoppedAt;
    }
    const events = found.slice(0, limit).map(({ view }) => view);
    return { events, next: found.length > limit ? events.at(-1)!.id : null, latest };
  }

  #record<R extends Row>(table: ReadOnlyTable<R>, source: Source<R>): void {
    table.watch('durable', (before, after) => {
      const type = source.typeOf(before, after);
      if (type) this.log.add(type, source.contentOf((after ?? before)!, before));
    });
  }

  async *#batches(filter: Filter, cursor: string, { gone, shows }: Follower): AsyncIterable<Batch> {
    const { log, readers } = this;
    yield { notices: [], cursor };
    let dueAt = readers.heartbeatDueAt();
    while (!gone.aborted) {
      const batch = await readers.inTurn(() => this.#after(cursor, filter, shows));
      cursor = batch.cursor;
      if (batch.notices.length > 0 || readers.isDue(dueAt)) {
        yield batch;
        dueAt = readers.heartbeatDueAt();
      }
      if (cursor === log.latest) await readers.wait(log.changeSignal, dueAt, gone);
    }
  }

  #after(cursor: string, filter: Filter, shows: ShowsContent): Batch {
    const { log } = this;
    const { epoch, sequence } = placeOf(cursor);
    if (epoch < log.epoch) return this.#gap(idOf(log.epoch, 0), 'restart');
    if (epoch > log.epoch || sequence > log.sequence)
      return this.#gap(log.latest, 'unknown-cursor');
    // A reader that has fallen behind skips to the newest event: from the oldest that is kept it
    // would only fall behind again.
    if (!log.reachesBackTo(sequence, filter)) return this.#gap(log.latest, 'behind');
    const { events, stoppedAt } = select(
      log.walk(sequence, 'newer', filter),
      filter,
      GIVEN_PER_TURN,
    );
    return {
      // They are formatted here, so that the time counts against this reader's turn.
      notices: events.map((event) => ({
        id: event.id,
        type: event.type,
        json: event.jsonFor(shows),
      })),
      cursor: idOf(epoch, stoppedAt ?? log.sequence),
    };
  }

  #gap(cursor: string, reason: Parameters<typeof gapAt>[1]): Batch {
    this.#gaps++;
    return { notices: [gapAt(cursor, reason, this.#cluster.clock.now())], cursor };
  }
}

/** One turn's worth of a walk. `stoppedAt` is undefined if it came to the end. */
function select(
  walk: Iterable<LoggedEvent>,
  filter: Filter,
  most: number,
): { events: LoggedEvent[]; stoppedAt?: number } {
  const events: LoggedEvent[] = [];
  let tested = 0;
  for (const event of walk) {
    if (event.isAbout(filter)) events.push(event);
    if (events.length === most || ++tested === TESTED_PER_TURN) {
      return { events, stoppedAt: event.sequence };
    }
  }
  return { events };
}
