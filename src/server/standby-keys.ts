/** Makes a standby's admin.token and agent.token work before it has ever led. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../model/clock.ts';
import type { Log } from '../model/log.ts';
import { admitTokens, type Keys } from './access.ts';
import type { FileToken } from './operations/access/file-tokens.ts';
import type { Services } from './operations/context.ts';

const POLL_MS = SECOND / 4;
/** A standby's start waits this many polls for the leader, which may be loading. */
const POLLS_AT_START = 8;

interface StandbyKeys {
  readonly server: string;
  readonly tokens: readonly FileToken[];
  readonly keyIds: readonly string[];
}

export interface StandbyKeysParts {
  readonly database: string;
  readonly url: string;
  readonly keys: Keys;
  /** Present while this server leads. */
  services(): Services | undefined;
  readonly log: Log;
}

/**
 * Sends this server's token hashes and key ids to the leader, and takes in the standbys' whenever
 * it leads. Returns a function that stops this.
 */
export async function shareStandbyKeys(parts: StandbyKeysParts): Promise<() => Promise<void>> {
  const { url, keys, log } = parts;
  const { StandbyKeysTable } = await import('./storage/postgres-standby-keys.ts');
  const table = new StandbyKeysTable(parts.database);
  const own = JSON.stringify({
    server: url,
    tokens: keys.fileTokens,
    keyIds: keys.keyIds,
  } satisfies StandbyKeys);
  let state: 'new' | 'left' | 'heard' = 'new';

  async function admitAll(services: Services): Promise<void> {
    for (const text of await table.waiting()) {
      if (parts.services() !== services) return;
      const { server, tokens, keyIds } = JSON.parse(text) as StandbyKeys;
      admitTokens(services, tokens, log);
      if (!keyIds.includes(services.vault.keyId)) {
        log.warn(
          { server },
          "This standby lacks the leader's secrets.key, so it cannot lead while there are secrets",
        );
      }
      await services.cluster.store.durable();
      await table.remove(text);
    }
  }

  async function step(): Promise<void> {
    const services = parts.services();
    if (services) {
      state = 'heard';
      await admitAll(services);
    } else if (state === 'new') {
      await table.leave(own);
      state = 'left';
    } else if (state === 'left' && !(await table.waiting()).includes(own)) state = 'heard';
  }

  const stopping = new AbortController();
  async function pollUntil(isDone: (polls: number) => boolean): Promise<void> {
    for (let polls = 0; ; polls++) {
      // The election reports trouble with the database, and the next poll tries again.
      await step().catch(() => {});
      if (isDone(polls)) return;
      await sleep(POLL_MS, undefined, { signal: stopping.signal }).catch(() => {});
    }
  }
  await pollUntil((polls) => state === 'heard' || polls === POLLS_AT_START);
  const running = pollUntil(() => stopping.signal.aborted);
  return async () => {
    stopping.abort();
    await running;
    await table.close();
  };
}
