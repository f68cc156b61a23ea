import { QueryClient, useQuery, type UseQueryResult } from '@tanstack/react-query';
import type { Args, JsonRoute, ReplyOf } from '../../../src/protocol/routes/index.ts';
import { type Input, uncheckedJson } from './http.ts';

/** Events say when to read again. This catches what changes with time alone. */
const BACKSTOP_MS = 15_000;

export const cache = new QueryClient({
  defaultOptions: {
    // A cluster on this machine is within reach even when the browser is offline.
    queries: { networkMode: 'always', retry: false, refetchInterval: BACKSTOP_MS, gcTime: 60_000 },
    mutations: { networkMode: 'always' },
  },
});

interface Reading<T> {
  readonly enabled?: boolean;
  /** Whether it is in a state that changes without events, and so is read every second. */
  readonly isMoving?: (data: T) => boolean;
}

/** One GET, kept current. While only its query changes, the last answer stays on show. */
export function useApi<R extends JsonRoute & `GET ${string}`, Given>(
  route: R,
  ...[input]: Args<Given, Input<R> & Reading<ReplyOf<R>>>
): UseQueryResult<ReplyOf<R>> {
  type T = ReplyOf<R>;
  const { params, query, enabled, isMoving } = (input ?? {}) as Reading<T> &
    Record<string, unknown>;
  const subject = JSON.stringify([route, params]);
  return useQuery<T, Error, T>({
    queryKey: ['live', subject, query],
    queryFn: ({ signal }) => uncheckedJson(route, { params, query, signal }),
    enabled,
    refetchInterval: ({ state: { data } }) => (data && isMoving?.(data) ? 1000 : BACKSTOP_MS),
    placeholderData: (last, previous) => (previous?.queryKey[1] === subject ? last : undefined),
  });
}

/** A read that is under way may be from before the change, so it is waited for and made again. */
export async function refresh(): Promise<void> {
  const live = { queryKey: ['live'] };
  const underWay = { ...live, fetchStatus: 'fetching' } as const;
  await cache.refetchQueries(underWay, { cancelRefetch: false });
  await cache.invalidateQueries(live, { cancelRefetch: false });
}
