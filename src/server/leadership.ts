/** A server's life: it stands for election, leads for a term or stands by, and stands again. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../model/clock.ts';
import { Refusal } from '../model/errors.ts';
import { RepeatedWarning, type Log } from '../model/log.ts';
import type { Database, Election, Leader } from '../store/database.ts';
import { type Front, type Role, STARTING } from './api/front.ts';
import type { ActiveTerm } from './term.ts';

const POLL_MS = 100;
/** A server whose term has failed gives the others the first chance. */
const REST_MS = SECOND;
/** A standby that cannot reach the database forwards to the last leader for this long. */
const TRUST_MS = 5 * SECOND;

export interface LeadershipParts {
  readonly election: Election;
  /** Where other servers reach this one. */
  readonly url: string;
  readonly front: Front;
  readonly log: Log;
  startTerm(database: Database): Promise<ActiveTerm>;
}

/** Errors that neither waiting nor another server will fix: a damaged row, a newer schema. */
const isLasting = (error: unknown): boolean =>
  error instanceof Refusal && (error.code === 'invalid' || error.code === 'version-mismatch');

export type BetweenTerms = () => Promise<unknown>;

export class Leadership {
  readonly #parts: LeadershipParts;
  readonly #stopping = new AbortController();
  readonly #warning: RepeatedWarning;
  #term: ActiveTerm | undefined;
  #running: Promise<Error | undefined> = Promise.resolve(undefined);
  /** Whether another server could take over from a term that fails. */
  #isShared = true;
  #followed: { readonly leader: Leader; readonly seenAt: number } | undefined;
  #resign: ((betweenTerms?: BetweenTerms) => void) | undefined;
  #namesakeEpoch: number | undefined;

  constructor(parts: LeadershipParts) {
    this.#parts = parts;
    this.#warning = new RepeatedWarning(parts.log, 'Cannot lead; still trying');
  }

  /** Present while this server leads. */
  get term(): ActiveTerm | undefined {
    return this.#term;
  }

  /** Resolves once the server leads or stands by. `failed` resolves if it can do neither any more. */
  async start(): Promise<{ failed: Promise<Error> }> {
    await this.#stand();
    this.#running = this.#run().then(
      () => undefined,
      (error: Error) => error,
    );
    return { failed: this.#running.then((error) => error ?? new Promise<never>(() => {})) };
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#resign?.();
    await this.#running;
  }

  /**
   * Ends the term, runs work that needs the database to itself, and then stands for election again.
   */
  stepAside(betweenTerms: BetweenTerms): Promise<void> {
    return new Promise((resolve, reject) => {
      if (!this.#resign) throw new Refusal('unavailable', 'The server does not lead; try again.');
      this.#resign(() => betweenTerms().then(() => resolve(), reject));
      this.#resign = undefined;
    });
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    for (;;) {
      const wasLeading = this.#term !== undefined;
      if (wasLeading) await this.#lead();
      await sleep(wasLeading ? REST_MS : POLL_MS, undefined, { signal }).catch(() => {});
      if (signal.aborted) return this.#become(STARTING);
      await this.#stand().catch((error: unknown) => {
        if (isLasting(error)) throw error;
        this.#warn(error);
      });
    }
  }

  async #stand(): Promise<void> {
    const { election, url, log } = this.#parts;
    const ballot = await election.stand(url);
    if (this.#warning.withdraw()) log.info({}, 'The database is back');
    if ('leader' in ballot) return this.#follow(ballot.leader);

    this.#isShared = ballot.won.lease !== undefined;
    this.#become({ name: 'none', cause: 'this one is starting, and loads the state' });
    const term = await this.#parts.startTerm(ballot.won);
    this.#term = term;
    this.#become({ name: 'leader', epoch: term.epoch, upgrade: term.driver.upgrade });
    log.info({ epoch: term.epoch, cluster: ballot.won.cluster }, 'Leading');
  }

  /** Waits for the term's end. */
  async #lead(): Promise<void> {
    const { signal } = this.#stopping;
    const term = this.#term!;
    const cause = await new Promise<Error | BetweenTerms | void>((resolve) => {
      this.#resign = resolve;
      if (signal.aborted) resolve();
      void term.failed.then(resolve);
    });
    this.#term = undefined;
    this.#resign = undefined;
    this.#become({ name: 'none', cause: 'this one has stepped down' });
    await term.stop();
    if (typeof cause === 'function') await cause();
    else if (cause && !this.#isShared) throw cause;
  }

  #follow(leader: Leader | undefined): void {
    if (!leader) return this.#become({ name: 'none', cause: 'one is taking over' });
    if (leader.url === this.#parts.url) return this.#standByWithoutForwarding(leader);
    if (leader.epoch !== this.#followed?.leader.epoch) {
      this.#become({ name: 'standby', leader });
      this.#parts.log.info({ leader: leader.url, epoch: leader.epoch }, 'Standing by');
    }
    this.#followed = { leader, seenAt: performance.now() };
  }

  /**
   * The leader has this server's own URL. Forwarding to it could loop back here, so this server
   * serves nothing.
   */
  #standByWithoutForwarding({ url, epoch }: Leader): void {
    const cause =
      `the lease is held under this server's own URL, ${url}, so either it is about to run out ` +
      'after a restart, or two servers have one URL and each needs its own --advertise';
    if (epoch !== this.#namesakeEpoch) this.#parts.log.warn({ cause }, 'Cannot stand by');
    this.#namesakeEpoch = epoch;
    this.#become({ name: 'none', cause });
  }

  #warn(error: unknown): void {
    this.#warning.raise(error);
    if (this.#followed && performance.now() - this.#followed.seenAt < TRUST_MS) return;
    this.#become({ name: 'none', cause: 'the database cannot be used, as the log explains' });
  }

  #become(role: Role): void {
    this.#followed = undefined;
    this.#parts.front.become(role);
  }
}
