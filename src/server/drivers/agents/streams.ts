import { randomUUID } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { createWebSocketStream, type WebSocket } from 'ws';
import { SECOND } from '../../../model/clock.ts';
import { Refusal } from '../../../model/errors.ts';
import { Shares } from '../../../model/shares.ts';
import { type StreamRequest, streamOpening } from '../../../protocol/agent.ts';
import { MAX_STREAMS_PER_HOST, takeStream } from '../../../protocol/stream-shares.ts';
import type { Connection } from './connection.ts';

const OPEN_TIMEOUT_MS = 10 * SECOND;
const MAX_STREAMS = 2000;
const NORMAL_CLOSE = 1000;

/** Hosts open no port, so a stream is a request over the control connection to dial back. */
export class Streams {
  readonly #expected = new Map<
    string,
    { readonly host: string; arrived(socket: WebSocket): void }
  >();
  readonly #sockets = new Set<WebSocket>();
  readonly #shares = new Shares(MAX_STREAMS);
  readonly #sharesOfHosts = new Map<string, Shares>();

  open(connection: Connection, request: StreamRequest, timeout?: AbortSignal): Promise<Duplex> {
    const { host } = connection;
    return new Promise((resolve, reject) => {
      timeout?.throwIfAborted();
      const release = this.#take(host, request);
      const id = randomUUID();
      let arrived: WebSocket | undefined;
      const giveUp = (refusal: Refusal): void => {
        clearTimeout(timer);
        this.#expected.delete(id);
        arrived?.terminate();
        release();
        reject(refusal);
      };
      const silence = (): void =>
        giveUp(new Refusal('unavailable', `Host ${host} did not answer; try again.`));
      const timer = setTimeout(silence, OPEN_TIMEOUT_MS).unref();
      timeout?.addEventListener('abort', silence);

      this.#expected.set(id, {
        host,
        arrived: (socket) => {
          arrived = socket;
          socket.once('close', release).once('close', silence);
          socket.once('message', (data) => {
            const opening = readOpening((data as Buffer).toString());
            if (opening?.type === 'refused')
              return giveUp(new Refusal(opening.code, opening.message));
            if (!opening) return silence();
            clearTimeout(timer);
            socket.off('close', silence);
            timeout?.removeEventListener('abort', silence);
            resolve(asStream(socket, host));
          });
        },
      });
      // The task's launch goes first.
      connection.flush();
      connection.send({ type: 'stream', id, request });
    });
  }

  accept(id: string, host: string, socket: WebSocket): void {
    const expected = this.#expected.get(id);
    if (expected?.host !== host) return socket.terminate();
    this.#expected.delete(id);
    this.#sockets.add(socket);
    socket.once('close', () => this.#sockets.delete(socket));
    expected.arrived(socket);
  }

  close(): void {
    for (const socket of this.#sockets) socket.terminate();
  }

  /** A host's bound is kept here too, which spares it a connection for each refusal. */
  #take(host: string, request: StreamRequest): () => void {
    const ofHost = this.#sharesOfHosts.get(host) ?? new Shares(MAX_STREAMS_PER_HOST);
    const releaseOfHost = takeStream(ofHost, request, `the host ${host}`);
    let releaseOfAll: () => void;
    try {
      releaseOfAll = takeStream(this.#shares, request, 'the server');
    } catch (error) {
      releaseOfHost();
      throw error;
    }
    this.#sharesOfHosts.set(host, ofHost);
    return () => {
      releaseOfAll();
      releaseOfHost();
      if (this.#sharesOfHosts.get(host)?.total === 0) this.#sharesOfHosts.delete(host);
    };
  }
}

function readOpening(text: string): ReturnType<typeof streamOpening.parse> | undefined {
  try {
    return streamOpening.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

function asStream(socket: WebSocket, host: string): Duplex {
  // Registered first, so that a cut is an error before the stream can call it an end.
  socket.once('close', (code) => {
    if (code !== NORMAL_CLOSE) stream.destroy(new Error(`The connection to host ${host} was cut.`));
  });
  const stream = createWebSocketStream(socket);
  // A reader that wants the error listens too; one that has already gone must not crash the server.
  stream.on('error', () => {});
  return stream;
}
