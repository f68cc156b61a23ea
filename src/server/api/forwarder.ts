/** A standby passes requests on to the leader. A redirect would lose their credentials. */
import * as http from 'node:http';
import * as https from 'node:https';
import { isIP, type Socket } from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { urlToHttpOptions } from 'node:url';
import { SECOND } from '../../model/clock.ts';
import { refuseUpgrade } from '../../protocol/http.ts';

/** Marks a request that has been passed on once, and must not be again. */
export const FORWARDED_HEADER = 'boreal-forwarded';

const CONNECT_TIMEOUT_MS = 2 * SECOND;
/** Far less than the leader waits, so that it never closes a connection just as it is used again. */
const IDLE_MS = 5 * SECOND;
/** These are about one connection, not about the message (RFC 9110, 7.6.1). */
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-connection', 'te', 'upgrade', 'expect'];

function endToEnd(headers: http.IncomingHttpHeaders): http.OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.includes(name)));
}

export interface Failure {
  readonly cause: string;
  /** If so, the leader may have carried the request out. */
  readonly wasSent: boolean;
}

/** Forwards to one leader. Each side's pace holds back the other, so nothing piles up here. */
export class Forwarder {
  readonly #leader: URL;
  readonly #agent: http.Agent;
  readonly #tunnels = new Set<Duplex>();

  constructor(leader: string, trust: https.AgentOptions = {}) {
    this.#leader = new URL(leader);
    const { Agent } = this.#leader.protocol === 'https:' ? https : http;
    this.#agent = new Agent({ ...trust, keepAlive: true, timeout: IDLE_MS });
  }

  /** `failed` must answer, and is called only if no answer has begun. */
  request(
    incoming: http.IncomingMessage,
    response: http.ServerResponse,
    failed: (failure: Failure) => void,
  ): void {
    const outgoing = this.#open(incoming, endToEnd(incoming.headers), (failure) => {
      incoming.unpipe().resume();
      if (!response.headersSent && !response.destroyed) failed(failure);
    });
    outgoing.once('response', (answer) => {
      response.writeHead(answer.statusCode ?? 502, endToEnd(answer.headers));
      // A stream may be silent for a long time.
      if (!answer.headers['content-length']) response.flushHeaders();
      pipeline(answer, response, () => {});
    });
    response.once('close', () => response.writableFinished || outgoing.destroy());
    incoming.pipe(outgoing);
  }

  upgrade(incoming: http.IncomingMessage, socket: Duplex, head: Buffer): void {
    const outgoing = this.#open(incoming, incoming.headers, () => refuseUpgrade(socket, 503));
    socket.on('error', () => {}).once('close', () => outgoing.destroy());
    outgoing.once('response', ({ statusCode = 502 }) => refuseUpgrade(socket, statusCode));
    outgoing.once('upgrade', ({ rawHeaders }, far, farHead) => {
      const lines = rawHeaders.map((part, i) => (i % 2 === 0 ? `${part}: ` : `${part}\r\n`));
      socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`);
      socket.write(farHead);
      far.setTimeout(0).write(head);
      this.#tunnels.add(far);
      far.once('close', () => this.#tunnels.delete(far));
      pipeline(socket, far, () => {});
      // Destroy our side too: nothing more can reach the leader, and the agent may never hang up
      // itself.
      pipeline(far, socket, () => socket.destroy());
    });
    outgoing.end();
  }

  /** Cuts whatever is under way, so that nobody goes on waiting for a leader that has been replaced. */
  close(): void {
    this.#agent.destroy();
    for (const tunnel of this.#tunnels) tunnel.destroy();
  }

  #open(
    incoming: http.IncomingMessage,
    headers: http.OutgoingHttpHeaders,
    failed: (failure: Failure) => void,
  ): http.ClientRequest {
    const { protocol, hostname, port } = urlToHttpOptions(this.#leader);
    const isSecure = protocol === 'https:';
    const outgoing = (isSecure ? https : http).request({
      hostname,
      port,
      // Or the certificate would be checked against the Host that the caller sent.
      servername: isIP(hostname!) ? '' : hostname!,
      agent: this.#agent,
      method: incoming.method,
      path: incoming.url,
      headers: { ...headers, [FORWARDED_HEADER]: incoming.socket.remoteAddress ?? 'unknown' },
    });
    let wasSent = false;
    const silence = (): void => void outgoing.destroy(new Error('it does not answer'));
    const timer = setTimeout(silence, CONNECT_TIMEOUT_MS).unref();
    const connected = (): void => {
      wasSent = true;
      clearTimeout(timer);
    };
    outgoing.once('socket', (socket: Socket) => {
      if (outgoing.reusedSocket) connected();
      else socket.once(isSecure ? 'secureConnect' : 'connect', connected);
    });
    outgoing.on('error', ({ message }) => failed({ cause: message, wasSent }));
    return outgoing;
  }
}
