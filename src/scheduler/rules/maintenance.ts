import type { Host } from '../../model/host.ts';
import { PASS, type Rule } from './rule.ts';

const code = 'MAINTENANCE';

interface Maintenance {
  readonly code: typeof code;
  readonly drained: boolean;
  readonly closed?: string;
}

const isDraining = ({ mode }: Host): boolean => mode === 'DRAINING' || mode === 'DRAINED';

export const takesNewTasks = (host: Host): boolean =>
  !isDraining(host) && (host.closed ?? host.fault) === undefined;

/** A host that is being drained, that its driver has closed, or that cannot start tasks, takes none. */
export const maintenance: Rule<true, Maintenance> = {
  code,
  liftedBy: ['host'],
  wants: () => true,
  check(_, { host }) {
    if (takesNewTasks(host)) return PASS;
    const closed = isDraining(host) ? undefined : (host.closed ?? host.fault);
    return [{ code, drained: host.mode === 'DRAINED', closed }];
  },
  reason: ({ drained, closed }) =>
    closed === undefined
      ? `Host ${drained ? 'drained' : 'draining'} for maintenance`
      : `Host is closed: ${closed}`,
  detail: ({ closed }) => closed ?? 'it takes no tasks during maintenance',
  score: () => 100_000,
  hostIs: ({ closed }) => (closed === undefined ? 'in maintenance' : `closed (${closed})`),
};
