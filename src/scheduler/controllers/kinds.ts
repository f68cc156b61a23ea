import type { JobKind } from '../../model/kinds.ts';
import { batch } from './batch.ts';
import type { Controller } from './controller.ts';
import { cron } from './cron.ts';
import { service } from './service.ts';
import { system } from './system.ts';

/** Their activities take turns in this order. */
export const CONTROLLERS: Readonly<Record<JobKind, Controller>> = { service, batch, system, cron };
