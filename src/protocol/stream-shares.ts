/** Bounds the open streams of logs, files and commands, so that no tenant can crowd out another. */
import { Refusal } from '../model/errors.ts';
import type { Shares } from '../model/shares.ts';
import type { StreamRequest } from './agent.ts';

export const MAX_STREAMS_PER_HOST = 1000;

/** Throws if the tenant has used up its share. Returns a function that releases the stream. */
export function takeStream(shares: Shares, request: StreamRequest, place: string): () => void {
  const { tenant = 'this caller' } = request;
  const release = shares.take(tenant);
  if (release) return release;
  throw new Refusal(
    'too-many',
    `Of the ${shares.limit} streams of logs, files and commands that ${place} can have open, ` +
      `${tenant} has its share of ${shares.heldBy(tenant)}; close some first.`,
  );
}
