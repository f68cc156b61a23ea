import type { Identity } from '../../../src/protocol/access.ts';
import { useQuery } from '@tanstack/react-query';
import { json } from './http.ts';

/** A token's scope never changes, so it is asked for once a session. */
export function useIdentity(): Identity | undefined {
  return useQuery({
    queryKey: ['identity'],
    queryFn: () => json('GET /v1/whoami'),
    staleTime: Infinity,
    refetchInterval: ({ state }) => state.data === undefined && 2000,
  }).data;
}

/**
 * Whether the session may act on this role's jobs or, with no role, on the cluster; undefined until
 * that is known. It only decides what is offered: the server checks for itself.
 */
export function useMay(role?: string): boolean | undefined {
  const identity = useIdentity();
  return identity && (identity.scope === 'admin' || identity.roles.some((own) => own === role));
}
