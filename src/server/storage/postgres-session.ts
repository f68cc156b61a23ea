/** One connection to PostgreSQL's primary, which is made again when it breaks. */
import pLimit from 'p-limit';
import { Refusal } from '../../model/errors.ts';
import { causeOf, connectToPrimary, type Link, within } from './postgres-connect.ts';
import { nameOfServer, parsePostgresUrl } from './postgres-url.ts';

const READ_ONLY_TRANSACTION = '25006';

export type Query = <Row = never>(text: string, values?: unknown[]) => Promise<Row[]>;

/** Without the password. */
export function nameOf(url: string): string {
  const { servers, dbname } = parsePostgresUrl(url);
  return `PostgreSQL at ${servers.map(nameOfServer).join()}/${dbname}`;
}

/** A failure of PostgreSQL as a refusal that says how to fix it. */
export function postgresRefusal(url: string, error: unknown): Refusal {
  return new Refusal(
    error instanceof Refusal ? error.code : 'unavailable',
    `Cannot use ${nameOf(url)}: ${causeOf(error)}.`,
  );
}

export class PostgresSession {
  readonly #url: string;
  readonly #timeoutMs: number;
  readonly #inTurn = pLimit(1);
  #link: Link | undefined;

  /** Neither side waits for the other for longer than `timeoutMs`. */
  constructor(url: string, timeoutMs: number) {
    this.#url = url;
    this.#timeoutMs = Math.ceil(timeoutMs);
  }

  /** Gives `work` the connection, once earlier work is done with it. */
  use<T>(work: (query: Query) => Promise<T>): Promise<T> {
    return this.#inTurn(async () => {
      if (!this.#link || this.#link.socket.destroyed) this.#link = await this.#connect();
      const link = this.#link;
      return work((text, values) => this.#ask(link, text, values));
    });
  }

  transaction<T>(work: (query: Query) => Promise<T>, mode = ''): Promise<T> {
    return this.use(async (query) => {
      await query(`BEGIN ${mode}`);
      try {
        const result = await work(query);
        await query('COMMIT');
        return result;
      } catch (error) {
        await query('ROLLBACK').catch(() => {});
        throw error;
      }
    });
  }

  close(): Promise<void> {
    return this.#inTurn(async () => {
      const link = this.#link;
      if (!link || link.socket.destroyed) return;
      await within(this.#timeoutMs, link.socket, link.client.end());
    }).catch(() => {});
  }

  async #connect(): Promise<Link> {
    const link = await connectToPrimary(parsePostgresUrl(this.#url), this.#timeoutMs);
    try {
      // The keepalives let PostgreSQL free the connection of a machine that has vanished.
      await this.#ask(
        link,
        `SET default_transaction_isolation = 'read committed';
         SET idle_in_transaction_session_timeout = ${this.#timeoutMs};
         SET lock_timeout = ${this.#timeoutMs};
         SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET jit = off;
         SELECT set_config('synchronous_commit', 'on', false)
           WHERE current_setting('synchronous_commit') = 'off'`,
      );
      return link;
    } catch (error) {
      link.socket.destroy();
      throw error;
    }
  }

  async #ask<Row>({ client, socket }: Link, text: string, values?: unknown[]): Promise<Row[]> {
    try {
      return (await within(this.#timeoutMs, socket, client.query(text, values))).rows as Row[];
    } catch (error) {
      // The server has been demoted under this connection. The next one looks for the primary.
      if ((error as { code?: string }).code === READ_ONLY_TRANSACTION) socket.destroy();
      throw error;
    }
  }
}
