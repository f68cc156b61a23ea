/**
 * What a standby leaves for the leader, who alone writes the state. Only those who could change
 * that state anyway can write here.
 */
import { SECOND } from '../../model/clock.ts';
import { PostgresSession } from './postgres-session.ts';

const TIMEOUT_MS = 3 * SECOND;
const AT_ONCE = 100;

export class StandbyKeysTable {
  readonly #session: PostgresSession;

  constructor(url: string) {
    this.#session = new PostgresSession(url, TIMEOUT_MS);
  }

  async leave(text: string): Promise<void> {
    await this.#query(
      'INSERT INTO boreal.introductions (data) VALUES ($1) ON CONFLICT (data) DO NOTHING',
      [text],
    );
  }

  /** Oldest first. */
  async waiting(): Promise<string[]> {
    const rows = await this.#query(
      `SELECT data FROM boreal.introductions ORDER BY left_at LIMIT ${AT_ONCE}`,
    );
    return rows.map(({ data }) => data);
  }

  async remove(text: string): Promise<void> {
    await this.#query('DELETE FROM boreal.introductions WHERE data = $1', [text]);
  }

  close(): Promise<void> {
    return this.#session.close();
  }

  #query(sql: string, values: unknown[] = []): Promise<{ data: string }[]> {
    return this.#session.use((query) => query<{ data: string }>(sql, values));
  }
}
