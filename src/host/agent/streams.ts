/** The further connections on which a host answers `stream` messages. */
import { once } from 'node:events';
import { promisify } from 'node:util';
import { createWebSocketStream } from 'ws';
import { SECOND } from '../../model/clock.ts';
import { messageOf, Refusal } from '../../model/errors.ts';
import { Shares } from '../../model/shares.ts';
import { MAX_STATUS_TEXT, STREAM_PATH, type StreamRequest } from '../../protocol/agent.ts';
import { MAX_STREAMS_PER_HOST, takeStream } from '../../protocol/stream-shares.ts';
import { type Caller, dial } from './dial.ts';

const OPEN_TIMEOUT_MS = 15 * SECOND;
/** Pings find a reader that has vanished while a followed log is quiet. */
const PING_EVERY_MS = 30 * SECOND;

const shares = new Shares(MAX_STREAMS_PER_HOST);

export interface StreamCall {
  readonly server: URL;
  readonly caller: Caller;
  readonly id: string;
  readonly request: StreamRequest;
}

/** Throws to refuse, with a message for the reader. Must end soon after `signal` aborts. */
export type StreamSource = (
  signal: AbortSignal,
  input: AsyncIterable<Uint8Array>,
) => Promise<AsyncIterable<Uint8Array>>;

/** Never rejects. One chunk is in flight at a time, so a slow reader costs no memory here. */
export async function serveStream(call: StreamCall, source: StreamSource): Promise<void> {
  const socket = dial(call.server, `${STREAM_PATH}/${encodeURIComponent(call.id)}`, call.caller);
  const send = promisify<string | Uint8Array>(socket.send.bind(socket));
  const input = createWebSocketStream(socket).on('error', () => {});
  const gone = new AbortController();
  socket.on('close', () => gone.abort()).on('error', () => gone.abort());
  let pings: NodeJS.Timeout | undefined;
  let release: (() => void) | undefined;
  try {
    await once(socket, 'open', { signal: AbortSignal.timeout(OPEN_TIMEOUT_MS) });
    pings = setInterval(() => socket.ping(), PING_EVERY_MS);
    let chunks: AsyncIterable<Uint8Array> | undefined;
    try {
      release = takeStream(shares, call.request, 'the host');
      chunks = await source(gone.signal, input);
    } catch (error) {
      const code = error instanceof Refusal ? error.code : undefined;
      const message = messageOf(error).slice(-MAX_STATUS_TEXT);
      await send(JSON.stringify({ type: 'refused', message, code }));
    }
    if (chunks) await send(JSON.stringify({ type: 'open' }));
    for await (const chunk of chunks ?? []) await send(chunk);
    socket.close(1000);
  } catch {
    // Any close but 1000 tells the reader that the stream was cut short.
    socket.terminate();
  } finally {
    release?.();
    clearInterval(pings);
  }
}

export function refuseStream(call: StreamCall, message: string): void {
  void serveStream(call, () => {
    throw new Error(message);
  });
}
