/** What a server says about itself. */
import { leadershipStatus } from '../leadership.ts';
import type { RouteTable } from './route.ts';

export const serverRoutes = {
  'GET /v1/openapi.json': { access: 'read', summary: 'This document', raw: true },
  // An editor sends no token.
  'GET /v1/job.schema.json': {
    access: 'public',
    summary: 'The JSON Schema of job files',
    raw: true,
  },
  'GET /health': { access: 'public', summary: '200 once the server leads or forwards', raw: true },
  'GET /leaderhealth': {
    access: 'public',
    summary: '200 from the leader, 503 from a standby, and 502 while no server leads',
    reply: leadershipStatus,
    statuses: [200, 502, 503],
  },
} satisfies RouteTable;
