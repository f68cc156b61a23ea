/** What-if questions. */
import * as simulation from '../simulation.ts';
import { described, type RouteTable } from './route.ts';

export const simulationRoutes = {
  'POST /v1/simulate': {
    access: 'read',
    summary: 'Predict what changes would do, on a copy of the cluster',
    query: simulation.simulationQuery,
    body: described(simulation.question),
    reply: simulation.prediction,
    streams: true,
  },
} satisfies RouteTable;
