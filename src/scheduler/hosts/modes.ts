/** A host's maintenance mode, as the operator sets it. Call these in a transaction. */
import { HOST_MODES, type Host } from '../../model/host.ts';
import type { Sla } from '../../model/policy.ts';
import type { Cluster } from '../cluster.ts';
import type { HostEntry } from '../state/host-entry.ts';

/** SCHEDULED hosts get a task only when no other has room. Either mode ends a drain. */
export function setMode(
  { tables }: Cluster,
  { host }: HostEntry,
  mode: 'NONE' | 'SCHEDULED',
): void {
  if (host.mode === mode && !host.modeIsEngines) return;
  tables.hosts.put({ ...host, mode, drain: undefined, modeIsEngines: undefined });
}

/** Repeating it keeps the drain going and replaces its deadline and its SLA. */
export function drainHost(
  { tables, holds, clock }: Cluster,
  entry: HostEntry,
  withinMs?: number,
  sla?: Sla,
): void {
  const host = { ...entry.host, modeIsEngines: undefined };
  holds.releaseOn(entry);
  const nowMs = clock.now();
  const drain: Host['drain'] = {
    sinceMs: host.drain?.sinceMs ?? nowMs,
    deadlineMs: withinMs === undefined ? undefined : nowMs + withinMs,
    sla,
  };
  tables.hosts.put(entry.tasks.size > 0 ? { ...host, mode: 'DRAINING', drain } : drained(host));
}

/**
 * An engine may raise the mode above the operator's, but may lower only a mode that it set itself.
 */
export function followEngine(
  cluster: Cluster,
  name: string,
  mode: 'NONE' | 'SCHEDULED' | 'DRAINING',
): void {
  const entry = cluster.ledger.host(name);
  if (!entry) return;
  const now = entry.host.mode === 'DRAINED' ? 'DRAINING' : entry.host.mode;
  const asksForMore = HOST_MODES.indexOf(mode) > HOST_MODES.indexOf(now);
  if (mode === now || !(asksForMore || entry.host.modeIsEngines)) return;
  if (mode === 'DRAINING') drainHost(cluster, entry);
  else setMode(cluster, entry, mode);
  if (mode !== 'NONE') cluster.tables.hosts.put({ ...entry.host, modeIsEngines: true });
}

export function drained(host: Host): Host {
  return { ...host, mode: 'DRAINED', drain: undefined };
}
