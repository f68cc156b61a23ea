/** One subscription to the leading master: its stream of events, and the calls made under it. */
import * as http from 'node:http';
import * as https from 'node:https';
import { finished } from 'node:stream/promises';
import pLimit from 'p-limit';
import { SECOND } from '../../../model/clock.ts';
import { messageOf, refusalOfMistakes } from '../../../model/errors.ts';
import { mistakesOf } from '../../../model/schema.ts';
import { formatDuration } from '../../../model/units.ts';
import { encodeCall } from '../../../protocol/mesos-call.ts';
import { readRecords } from '../../../protocol/record-io.ts';
import { eventSchema, type MesosEvent } from './events.ts';

const PATH = '/api/v1/scheduler';
const STREAM_ID = 'mesos-stream-id';
const MAX_REDIRECTS = 5;
const ANSWER_MS = 15 * SECOND;
const MISSED_HEARTBEATS = 5;
/** Beyond this the subscription is given up. The next one reconciles, so nothing is lost. */
const MAX_WAITING_CALLS = 200_000;
const ACKNOWLEDGEMENTS_AT_ONCE = 8;
const MAX_QUOTED = 300;

export type CallType =
  | 'ACCEPT'
  | 'DECLINE'
  | 'ACCEPT_INVERSE_OFFERS'
  | 'SUPPRESS'
  | 'REVIVE'
  | 'KILL'
  | 'MESSAGE'
  | 'RECONCILE'
  | 'ACKNOWLEDGE';

/** Calls take effect in order, but for acknowledgements. One that fails ends the subscription. */
export type Call = (type: CallType, body: object) => void;

/** How a call names a task. */
export function addressOf(taskId: string, agentId: string | undefined): object {
  return { task_id: { value: taskId }, agent_id: agentId && { value: agentId } };
}

/** The master was reached, and said no: with a status, or else with an ERROR event. */
export class MasterRefusal extends Error {
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message.slice(0, MAX_QUOTED));
    this.status = status;
  }
}

export class Subscription {
  /** Where redirects have led so far. */
  url: URL;
  readonly #headers: Record<string, string>;
  readonly #scheme: typeof http | typeof https;
  readonly #connections: http.Agent;
  readonly #inOrder = pLimit(1);
  readonly #anyOrder = pLimit(ACKNOWLEDGEMENTS_AT_ONCE);
  #frameworkId: string | undefined;
  #failure: unknown;

  constructor(master: string, authorization: string | undefined) {
    this.url = new URL(PATH, master);
    this.#scheme = this.url.protocol === 'https:' ? https : http;
    this.#connections = new this.#scheme.Agent({ keepAlive: true });
    const json = 'application/json';
    this.#headers = { 'content-type': json, accept: json, ...(authorization && { authorization }) };
  }

  /** Never returns, but throws whatever ended it. Nothing is read while the caller is busy. */
  async *events(frameworkInfo: object, id: string | undefined): AsyncGenerator<MesosEvent, never> {
    const framework_id = id && { value: id };
    const subscribe = { framework_info: { ...frameworkInfo, id: framework_id } };
    let timeoutMs = ANSWER_MS;
    let watchdog: NodeJS.Timeout | undefined;
    const watch = (): void => {
      const silent = (): void =>
        this.end(new Error(`it was silent for ${formatDuration(Math.round(timeoutMs))}`));
      watchdog = setTimeout(silent, timeoutMs);
    };
    try {
      const stream = await this.#open({ type: 'SUBSCRIBE', framework_id, subscribe });
      watch();
      for await (const record of readRecords(stream)) {
        clearTimeout(watchdog);
        const event = readEvent(record);
        if (event.error) throw new MasterRefusal(event.error.message);
        if (event.subscribed) {
          this.#frameworkId = event.subscribed.framework_id;
          timeoutMs = MISSED_HEARTBEATS * event.subscribed.heartbeat_interval_seconds * SECOND;
        }
        yield event;
        watch();
      }
      throw new Error('it closed the subscription');
    } catch (error) {
      this.end(error);
      throw this.#failure;
    } finally {
      clearTimeout(watchdog);
    }
  }

  readonly call: Call = (type, body) => {
    if (this.#failure) return;
    const lane = type === 'ACKNOWLEDGE' ? this.#anyOrder : this.#inOrder;
    if (lane.pendingCount >= MAX_WAITING_CALLS) return this.end(new Error('it is too slow'));
    const call = { type, framework_id: { value: this.#frameworkId }, [type.toLowerCase()]: body };
    lane(async () => {
      const response = await this.#post(call);
      if (response.statusCode !== 202) throw await refusalIn(response, type);
      await finished(response.resume());
    }).catch((error: unknown) => this.end(error));
  };

  end(cause: unknown): void {
    this.#failure ??= cause;
    this.#inOrder.clearQueue();
    this.#anyOrder.clearQueue();
    this.#connections.destroy();
  }

  async #open(call: object): Promise<AsyncIterable<Uint8Array>> {
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const response = await this.#post(call);
      const { location, [STREAM_ID]: streamId } = response.headers;
      if (response.statusCode === 200) {
        this.#headers[STREAM_ID] = String(streamId);
        // The watchdog knows when silence is the master's, and when it is we who are not reading.
        return response.setTimeout(0);
      }
      if (response.statusCode !== 307 || typeof location !== 'string') {
        throw await refusalIn(response, 'SUBSCRIBE');
      }
      await finished(response.resume());
      // Only the host is taken, so that credentials never pass from https to http.
      this.url = new URL(`//${new URL(location, this.url).host}${PATH}`, this.url);
    }
    throw new Error('the masters redirect to each other');
  }

  #post(call: object): Promise<http.IncomingMessage> {
    const options = {
      method: 'POST',
      headers: this.#headers,
      agent: this.#connections,
      timeout: ANSWER_MS,
    };
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      const request = this.#scheme.request(this.url, options, resolve);
      request.on('timeout', () => request.destroy(new Error('it does not answer')));
      request.on('error', reject).end(encodeCall(call));
    });
  }
}

function readEvent(record: unknown): MesosEvent {
  const parsed = eventSchema.safeParse(record);
  if (parsed.success) return parsed.data;
  const mistake = refusalOfMistakes(mistakesOf(parsed.error).slice(0, 1));
  throw new Error(`it sent an event that makes no sense (${messageOf(mistake)})`);
}

/** Only the first piece of the body is read, whatever its size. */
async function refusalIn(response: http.IncomingMessage, type: string): Promise<MasterRefusal> {
  const { value = '' } = await response[Symbol.asyncIterator]().next();
  const { statusCode } = response;
  return new MasterRefusal(`${type} got ${statusCode} ${value}`.trim(), statusCode);
}
