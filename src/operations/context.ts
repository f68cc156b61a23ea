import { Refusal } from '../model/errors.ts';
import type { Job } from '../model/intent.ts';
import type { Cluster } from '../scheduler/cluster.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { AuditLog, Deed } from './access/audit.ts';
import { authorize, type Caller } from './access/caller.ts';
import type { Grants } from './access/grants.ts';
import type { Keyring } from './access/keyring.ts';
import type { Vault } from './secrets/vault.ts';
import type { TaskAccess } from './task-access.ts';

export interface Guards {
  readonly keyring: Keyring;
  readonly grants: Grants;
  readonly audit: AuditLog;
  readonly vault: Vault;
}

/** The parts of the server in charge. */
export interface Services extends Scheduler, Guards {
  readonly clusterId: string;
  readonly access: TaskAccess;
}

/** What every use case works on. Only a caller who may read has one. */
export interface Context extends Services {
  readonly caller: Caller;
}

export function contextFor(services: Services, caller: Caller): Context {
  authorize(caller, 'read');
  return { ...services, caller };
}

/** Gives the answer, or the refusal, only once the state that it rests on is durable. */
export async function read<T>({ store }: Cluster, look: () => T | Promise<T>): Promise<T> {
  try {
    return await look();
  } finally {
    await store.durable();
  }
}

function authorizeDeed(caller: Caller, { role }: Deed): void {
  authorize(caller, role === undefined ? 'admin' : { role });
}

/** Makes a change if the caller may, and audits it unless it changed nothing. */
export function act<T>(
  { cluster: { store }, caller, audit }: Context,
  deed: Deed,
  change: () => T,
  detailOf?: (result: T) => string | undefined,
): T {
  authorizeDeed(caller, deed);
  return store.transact(() => {
    const before = store.changed;
    const result = change();
    if (store.changed > before) {
      audit.record(caller, detailOf ? { ...deed, detail: detailOf(result) } : deed);
    }
    return result;
  });
}

/** One act, answered once it is durable. */
export function write<T>(
  context: Context,
  deed: Deed,
  change: () => T,
  detailOf?: (result: T) => string | undefined,
): Promise<T> {
  return read(context.cluster, () => act(context, deed, change, detailOf));
}

/** For a deed that changes no row. Wait for it, so that nothing is done before it is on record. */
export function permit({ cluster, caller, audit }: Context, deed: Deed): Promise<void> {
  return read(cluster, () => {
    authorizeDeed(caller, deed);
    cluster.store.transact(() => audit.record(caller, deed));
  });
}

export const noSuchJob = (name: string): Refusal =>
  new Refusal('not-found', `There is no job ${name}; "boreal status" lists them.`);

export function findJob({ indexes }: Cluster, name: string): Job {
  const job = indexes.job(name);
  if (!job) throw noSuchJob(name);
  return job;
}
