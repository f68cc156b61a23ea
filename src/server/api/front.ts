/** The first thing that a request meets: it is served here, passed to the leader, or turned away. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { AgentOptions } from 'node:https';
import type { Duplex } from 'node:stream';
import { Refusal } from '../../model/errors.ts';
import { refuseUpgrade } from '../../protocol/http.ts';
import {
  LEADER_HEALTH_PATH,
  NO_LEADER_HEADER,
  type LeadershipStatus,
} from '../../protocol/leadership.ts';
import type { Leader } from '../../store/database.ts';
import { FORWARDED_HEADER, Forwarder } from './forwarder.ts';
import type { App, Handlers } from './route.ts';

export type Upgrade = (request: IncomingMessage, socket: Duplex, head: Buffer) => void;

export type Role =
  | { readonly name: 'leader'; readonly epoch: number; readonly upgrade?: Upgrade }
  | { readonly name: 'standby'; readonly leader: Leader }
  /** `cause` ends a sentence. */
  | { readonly name: 'none'; readonly cause: string };

export const STARTING: Role = { name: 'none', cause: 'the server is starting or stopping' };

export const HEALTH_PATH = '/health';

const noLeader = (cause: string): Refusal =>
  new Refusal('unavailable', `No server leads just now: ${cause}; try again in a moment.`);

export class Front {
  readonly #trust: AgentOptions;
  /** What this server is answering as the leader. */
  readonly #replies = new Set<ServerResponse>();
  #role = STARTING;
  #forwarder: Forwarder | undefined;

  /** `trust` is for the leader's certificate. */
  constructor(trust: AgentOptions = {}) {
    this.#trust = trust;
  }

  become(role: Role): void {
    this.#role = role;
    this.#forwarder?.close();
    this.#forwarder =
      role.name === 'standby' ? new Forwarder(role.leader.url, this.#trust) : undefined;
    // A stream from a term that is over would stay silent for ever.
    for (const reply of this.#replies) {
      if (reply.headersSent && !reply.writableEnded) reply.destroy();
    }
  }

  /** Call it before any other hook is added: a standby has no tokens to check. */
  guard(app: App, excess: (socket: Duplex) => Refusal | undefined): void {
    app.server.on('upgrade', (request, socket, head) =>
      excess(socket) ? refuseUpgrade(socket, 429) : this.#upgrade(request, socket, head),
    );
    app.addHook('onRequest', ({ raw, routeOptions: { url } }, reply, done) => {
      const refusal = excess(raw.socket);
      if (refusal) {
        reply.header('connection', 'close');
        return done(refusal);
      }
      if (url === HEALTH_PATH || url === LEADER_HEALTH_PATH) return done();
      if (this.#role.name === 'leader') {
        this.#replies.add(reply.raw.once('close', () => this.#replies.delete(reply.raw)));
        return done();
      }
      const turnAway = (cause: string): void => {
        reply.header(NO_LEADER_HEADER, 'true');
        done(noLeader(cause));
      };
      const forwarder = this.#forwarderFor(raw);
      if (!forwarder) return turnAway(this.#role.name === 'none' ? this.#role.cause : 'it changed');
      forwarder.request(raw, reply.raw, ({ cause, wasSent }) => {
        if (!wasSent) return turnAway(`the last one cannot be reached (${cause})`);
        const doubt = 'so the request may or may not have been carried out';
        done(new Refusal('unavailable', `The leader went away, ${doubt}.`));
      });
    });
  }

  readonly handlers: Pick<Handlers, `GET ${typeof HEALTH_PATH | typeof LEADER_HEALTH_PATH}`> = {
    'GET /health': () => {
      if (this.#role.name === 'none') throw noLeader(this.#role.cause);
      return { status: 'ok' };
    },
    'GET /leaderhealth': (_request, reply) => {
      const [status, body] = leadershipOf(this.#role);
      reply.code(status);
      return body;
    },
  };

  #forwarderFor({ headers }: IncomingMessage): Forwarder | undefined {
    return FORWARDED_HEADER in headers ? undefined : this.#forwarder;
  }

  readonly #upgrade: Upgrade = (request, socket, head) => {
    const forwarder = this.#forwarderFor(request);
    const own = this.#role.name === 'leader' && this.#role.upgrade;
    if (own) own(request, socket, head);
    else if (this.#role.name === 'leader') refuseUpgrade(socket, 404);
    else if (forwarder) forwarder.upgrade(request, socket, head);
    else refuseUpgrade(socket, 503);
  };
}

function leadershipOf(role: Role): [status: 200 | 502 | 503, LeadershipStatus] {
  if (role.name === 'leader') return [200, { role: 'leader', epoch: role.epoch }];
  if (role.name === 'standby') return [503, { role: 'standby', epoch: role.leader.epoch }];
  return [502, { role: 'standby' }];
}
