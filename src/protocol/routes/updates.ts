/** Rolling updates. */
import * as changes from '../changes.ts';
import { type RouteTable, serial } from './route.ts';

const ofUpdate = { params: { id: serial }, reply: changes.update };
const action = { ...ofUpdate, body: changes.updateActionRequest.nullish() };

export const updateRoutes = {
  'GET /v1/updates': {
    access: 'read',
    summary: 'List updates, oldest first',
    query: changes.updateQuery,
    reply: changes.updatePage,
  },
  'GET /v1/updates/:id': {
    access: 'read',
    summary: 'Read an update and what it waits for',
    ...ofUpdate,
  },
  'POST /v1/updates/:id/pause': {
    access: 'role',
    summary: 'Touch no more instances until resumed',
    ...action,
  },
  'POST /v1/updates/:id/resume': {
    access: 'role',
    summary: 'Go on with a paused update',
    ...action,
  },
  'POST /v1/updates/:id/abort': {
    access: 'role',
    summary: 'End an update, and leave each instance as it is',
    ...action,
  },
  'POST /v1/updates/:id/rollback': {
    access: 'role',
    summary: 'Undo an update that is under way',
    ...action,
  },
  'POST /v1/updates/:id/pulse': {
    access: 'role',
    summary: 'Let an update that waits for pulses go on',
    ...action,
  },
} satisfies RouteTable;
