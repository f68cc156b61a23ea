/**
 * What a change to one member means for the rest of its gang. An attempt ends when any member stops
 * without finishing. The others are then stopped, and all instances become unapplied, so that
 * jobs/gangs.ts starts the next attempt once the last member has left its host.
 */
import { type GangState, type Job, wantedConfig } from '../../model/intent.ts';
import { attemptsOf, mayFixFailure } from '../../model/job-change.ts';
import { countOf, union } from '../../model/ranges.ts';
import { isEnded, isStopping, type Status } from '../../model/status.ts';
import { exitedByItself, type Lineage, NO_LINEAGE, type Task } from '../../model/task.ts';
import type { JobEntry } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { lineageAfterFalseStart, wasFalseStart } from './false-starts.ts';
import { penaltyAfterMs } from './rescheduling.ts';

/** Every other member's history quotes it. */
const MAX_CAUSE_LENGTH = 300;

/** What the rest of the gang must do, in the same transaction. */
export type Consequence =
  | { readonly kind: 'launch'; readonly members: readonly Task[] }
  | ({ readonly kind: 'change'; readonly members: readonly Task[]; readonly to: Status } & Cause);

interface Cause {
  readonly message?: string;
  readonly eviction?: Task['eviction'];
}

export function liveTasksOf({ current, outgoing }: JobEntry): Task[] {
  return [...current, ...(outgoing?.values() ?? [])].filter((task) => task !== undefined);
}

/** Whether the attempt that has ended was the gang's last. */
export function isOutOfAttempts({ gang, intent: [span] }: Job): boolean {
  return !!span && !!gang?.hasFailed && gang.lineage.failures >= attemptsOf(span.config.spec);
}

/**
 * `before` was on its way to `to`. `isReported` is whether its host said so. Updates the job's row,
 * and returns what follows for the other members.
 */
export function afterMemberChange(
  cluster: Cluster,
  before: Task,
  to: Status,
  isReported: boolean,
): Consequence | undefined {
  const entry = cluster.indexes.entryOf(before.config);
  const member = cluster.tables.tasks.get(before.key);
  if (!entry.job?.gang || !member || isEnded(before.status)) return undefined;

  if (before.status === 'THROTTLED' && member.status === 'PENDING') {
    const members = liveTasksOf(entry).filter(({ status }) => status === 'THROTTLED');
    return { kind: 'change', members, to: 'PENDING' };
  }
  if (before.status === 'PENDING') return launchIfPlaced(cluster, entry, member);

  const hasFinished = member.status === 'FINISHED' && exitedByItself(member);
  if (hasFinished || !(isEnded(member.status) || isStopping(member.status))) return undefined;
  const { isStopping: isOver, hasFailed } = entry.job.gang;
  // A stop that times out on a connected host is no sign that the member was lost before it.
  const isCutOff = cluster.ledger.host(member.host!)?.link !== 'up';
  const wasLost = to === 'PARTITIONED' || (to === 'LOST' && (isReported || isCutOff));
  if (hasFailed && wasLost) setState(cluster, entry.job, stateAfterLoss(cluster, member));
  const consequence = isOver ? undefined : endAttempt(cluster, entry, member);
  if (isReported) keepRoom(cluster, entry.job, member);
  return consequence;
}

/** No member is launched until all have hosts, since each is told where the others are. */
function launchIfPlaced(cluster: Cluster, entry: JobEntry, placed: Task): Consequence | undefined {
  if (cluster.indexes.pending.has(placed.config)) return undefined;
  const job = entry.job!;
  const members = liveTasksOf(entry).filter(({ status }) => status === 'ASSIGNED');
  if (members.length !== countOf(job.intent) || job.unapplied.length > 0) return undefined;
  const first = members[0]!;
  const addresses = members.map(({ host }) => cluster.ledger.host(host!)!.host.address).join();
  const peers = { attempt: first.key, addresses, port: first.ports.at(-1) ?? 0 };
  cluster.tables.jobs.put({ ...job, gang: { ...job.gang!, peers } });
  return { kind: 'launch', members };
}

function endAttempt(cluster: Cluster, entry: JobEntry, member: Task): Consequence {
  const members = liveTasksOf(entry).filter(({ status }) => !isStopping(status));
  const silent = members.find(({ status }) => status === 'PARTITIONED');
  const state =
    silent && exitedByItself(member)
      ? stateAfterLoss(cluster, silent)
      : stateAfter(cluster, entry.job!, member);
  // If someone has just changed the job, it starts afresh in any case.
  if (entry.job!.unapplied.length === 0) setState(cluster, entry.job!, state);

  const { eviction } = member;
  const isEvicted = eviction && isStopping(member.status);
  const to = isEvicted ? member.status : isOutOfAttempts(entry.job!) ? 'KILLING' : 'RESTARTING';
  const message = `Stopped with its gang. ${state.cause!.message}`;
  return { kind: 'change', members, to, message, eviction };
}

function setState({ tables }: Cluster, job: Job, gang: GangState): void {
  tables.jobs.put({ ...job, unapplied: union(job.unapplied, job.intent), gang });
}

function stateAfter(cluster: Cluster, job: Job, member: Task): GangState {
  if (member.status === 'LOST') return stateAfterLoss(cluster, member);
  const { config, instance, lineage } = member;
  const next: Lineage = { ...NO_LINEAGE, failures: lineage.failures };
  if (member.status !== 'FAILED') {
    return { lineage: next, isStopping: true, cause: causeOf(member, howStopped(member)) };
  }
  const cause = causeOf(member, 'failed');
  const wanted = wantedConfig(job, instance) ?? config;
  if (mayFixFailure(config.spec, wanted.spec)) {
    return { lineage: NO_LINEAGE, isStopping: true, cause };
  }
  const penaltyMs = penaltyAfterMs(member, cluster.settings, cluster.random);
  return { lineage: { ...next, penaltyMs }, isStopping: true, hasFailed: true, cause };
}

/**
 * A loss costs no attempt, and takes back the charge for a failure: a member often exits on losing a
 * peer well before the server can know that the peer is gone.
 */
function stateAfterLoss(cluster: Cluster, member: Task): GangState {
  if (wasFalseStart(member)) {
    const lineage = { ...lineageAfterFalseStart(cluster, member), ancestor: undefined };
    return { lineage, isStopping: true, cause: causeOf(member, 'could not start') };
  }
  const lineage = { ...NO_LINEAGE, failures: member.lineage.failures };
  const { instance, host } = member;
  const cause =
    cluster.ledger.host(host!)?.link === 'up'
      ? causeOf(member, 'was lost')
      : { instance, message: `Instance ${instance} was lost with its host, ${host}.` };
  return { lineage, isStopping: true, cause };
}

function howStopped({ status }: Task): string {
  if (status === 'PREEMPTING') return 'was preempted';
  return status === 'DRAINING' ? 'was drained' : 'was stopped';
}

function causeOf({ instance, event }: Task, what: string): GangState['cause'] {
  const whole = `Instance ${instance} ${what}${event.message ? `: ${event.message}` : '.'}`;
  const message = whole.length > MAX_CAUSE_LENGTH ? `${whole.slice(0, MAX_CAUSE_LENGTH)}…` : whole;
  return { instance, message };
}

/** Its successor does not exist yet, so the ended member holds the room, and passes it on later. */
function keepRoom({ holds }: Cluster, job: Job, ended: Task): void {
  const isWanted = wantedConfig(job, ended.instance) !== undefined;
  if (!isWanted || ended.status === 'LOST' || ended.eviction?.cause === 'preemption') return;
  holds.keepFor({ ...ended, lineage: job.gang!.lineage }, ended, undefined);
}

/** After a restore, a gang that waited in the backup may have been found on its hosts only in part. */
export function restartPartlyFound({ tables, indexes }: Cluster): void {
  for (const job of tables.jobs.all()) {
    const waiting = job.gang && job.intent[0] && indexes.pending.get(job.intent[0].config)?.size;
    if (!waiting || waiting === countOf(job.intent)) continue;
    tables.jobs.put({ ...job, unapplied: union(job.unapplied, job.intent) });
  }
}
