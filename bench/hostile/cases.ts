/** What a case is, and the check that none is missing. */
import { listRoutes } from '../../scripts/docs/routes.ts';
import { METHODS } from '../../src/aurora/thrift/types.ts';
import { type AuroraOptions, addAuroraRoutes } from '../../src/server/aurora-api/routes.ts';
import type { Site } from './site.ts';

export interface Request {
  /** Default: the route's own. */
  readonly path?: string;
  /** Text is sent as it is, and anything else as JSON. */
  readonly body?: unknown;
  /** Default: `hostile`. */
  readonly as?: keyof Site['tokens'];
  /** The answers that show that it reached what it was aimed at. Default: 200. */
  readonly statuses?: readonly number[];
  /** How many are sent at once. Default: 10. */
  readonly copies?: number;
  /** It is hung up on after a second. */
  readonly isEndless?: boolean;
  /** Its work grows with the hosts and is known not to pause. It is measured, and cannot fail. */
  readonly isExempt?: boolean;
}

/** By route, as `METHOD /url`, or by `aurora METHOD`. They are sent in this order. */
export type Cases = Readonly<Record<string, (site: Site) => Request[] | Promise<Request[]>>>;

export async function withoutCases(cases: Cases): Promise<string[]> {
  const routes = await listRoutes((app) => addAuroraRoutes(app, {} as AuroraOptions));
  const names = routes
    // A HEAD has its GET's handler, and /mname has one for every method.
    .filter(
      ({ method, url }) => method === 'GET' || (method !== 'HEAD' && !url.startsWith('/mname')),
    )
    .map(({ method, url }) => `${method} ${url}`);
  return [...names, ...[...METHODS.keys()].map((name) => `aurora ${name}`)].filter(
    (name) => !(name in cases),
  );
}
