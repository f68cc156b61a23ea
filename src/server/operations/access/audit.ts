/** The audit log. An entry is a row of the transaction that it describes, so neither exists alone. */
import type { AuditEntry } from '../../../model/access.ts';
import { roleOf } from '../../../model/job.ts';
import { SharedHistory } from '../../../model/shared-history.ts';
import { ascending } from '../../../model/sorted-set.ts';
import type { ClusterView } from '../../../scheduler/index.ts';
import type { Caller } from './caller.ts';

export const DEFAULT_AUDIT_KEEP = 100_000;
const MAX_TEXT = 800;
/** More than one, so that a log shrinks after its bound has been lowered. */
const DROPS_PER_ENTRY = 100;

/** An action that is authorized, and then recorded in the audit log. */
export interface AuditedAction {
  readonly action: string;
  readonly target: string;
  /** The role that it is done for. Without one, it is for admins. */
  readonly role?: string;
  readonly detail?: string;
}

export function actionOnJob(action: string, job: string, detail?: string): AuditedAction {
  return { action, target: job, role: roleOf(job), detail };
}

/** Copied, because a slice would keep the whole of the original in memory. */
const bounded = (text: string): string =>
  text.length <= MAX_TEXT ? text : `${Buffer.from(text.slice(0, MAX_TEXT)).toString()}…`;

export class AuditLog {
  readonly #cluster: Pick<ClusterView, 'tables' | 'clock'>;
  readonly #keep: number;
  /** The keys of the entries, by role. Entries about the whole cluster count as one more tenant. */
  readonly #history = new SharedHistory(ascending);

  constructor(cluster: Pick<ClusterView, 'tables' | 'clock'>, keep: number) {
    this.#cluster = cluster;
    this.#keep = keep;
    cluster.tables.audit.index((before, after) => {
      if (before) this.#history.delete(before.role ?? '', before.key);
      if (after) this.#history.add(after.role ?? '', after.key);
    });
  }

  /** Inside a transaction. The oldest entries of the role that has the most make room. */
  record({ name, address }: Caller, { action, target, role, detail }: AuditedAction): void {
    const { audit } = this.#cluster.tables;
    const entry: AuditEntry = {
      key: audit.nextKey,
      atMs: this.#cluster.clock.now(),
      actor: name,
      address,
      action,
      target: bounded(target),
      role,
      detail: detail && bounded(detail),
    };
    audit.put(entry);
    const excess = Math.min(audit.size - this.#keep, DROPS_PER_ENTRY);
    for (let i = 0; i < excess; i++) audit.delete(this.#history.nextToGo()!);
  }
}
