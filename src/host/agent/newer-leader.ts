/**
 * Finds a newer leader. One that is paused or cut off does not hang up, but the other servers know
 * its successor.
 */
import { z } from 'zod';
import { ensure } from '../../model/maps.ts';
import { LEADER_HEALTH_PATH, leadershipStatus } from '../../protocol/leadership.ts';
import { type Caller, fetchJson } from './dial.ts';

/** Requests in flight. The thousands of simulated hosts in one process share them. */
const asking = new Map<string, Promise<unknown>>();

function ask(server: URL, caller: Caller): Promise<unknown> {
  const { href } = server;
  return ensure(asking, href, () =>
    fetchJson(server, LEADER_HEALTH_PATH, caller).finally(() => asking.delete(href)),
  );
}

/** The first of the servers to say that an epoch after this one has begun. */
export function findNewerLeader(
  epoch: number,
  servers: readonly URL[],
  caller: Caller,
): Promise<URL | undefined> {
  const newer = leadershipStatus.extend({ epoch: z.int().gt(epoch) });
  const answers = servers.map(async (server) => {
    newer.parse(await ask(server, caller));
    return server;
  });
  return Promise.any(answers).catch(() => undefined);
}
