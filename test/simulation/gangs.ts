/** A gang is placed whole, runs one attempt at a time, and is charged for its own failures alone. */
import assert from 'node:assert/strict';
import { withinOf } from '../../src/model/gang.ts';
import type { Job } from '../../src/model/intent.ts';
import { tally } from '../../src/model/maps.ts';
import { countOf } from '../../src/model/ranges.ts';
import { isEnded, isOnHost, isStopping } from '../../src/model/status.ts';
import { enteredAtMs, exitedByItself, type Task } from '../../src/model/task.ts';
import type { Cluster } from '../../src/scheduler/cluster.ts';
import { aheadOf } from '../../src/scheduler/state/fit.ts';
import type { Simulation } from './cluster.ts';
import type { Command } from './host.ts';
import { wouldBorrow } from './quota.ts';
import { footprintOf, leftOn } from './recount.ts';

const membersOf = ({ name }: Job, tasks: readonly Task[]): Task[] =>
  tasks.filter(({ config, status }) => config.job === name && config.spec.gang && !isEnded(status));

/** Call between transactions. */
export function checkGangs({ tables, ledger }: Cluster, tasks: readonly Task[]): void {
  for (const job of tables.jobs.all().filter(({ gang }) => gang)) {
    const members = membersOf(job, tasks);
    const allAlike = (what: string, of: (task: Task) => unknown): void =>
      assert(new Set(members.map(of)).size <= 1, `the members of ${job.name} differ in ${what}`);
    allAlike('having a host', ({ status }) => (isOnHost(status) ? 'placed' : status));
    allAlike('stopping', ({ status }) => isStopping(status));
    allAlike('their attempt', (task) => enteredAtMs(task, 'ASSIGNED'));
    allAlike('their failures', ({ lineage }) => lineage.failures);
    const [first] = members;
    const within = first?.host && withinOf(first.config.spec);
    if (within) allAlike(within, ({ host }) => ledger.host(host!)!.host.attributes[within]![0]);
    if (first && !first.host && job.unapplied.length === 0)
      assert.equal(members.length, countOf(job.intent), `only part of ${job.name} waits`);
  }
}

/** Hosts' addresses are their names here. */
export function checkPeers(host: string, command: Command): void {
  if (command.type !== 'launch' || !command.task.config.spec.gang) return;
  const { task, peers } = command;
  assert.equal(peers?.addresses.split(',')[task.instance], host, `${task.id} among its peers`);
  if (task.instance === 0) assert.equal(peers.port, task.ports.at(-1));
}

/** At rest, a gang that waits has no room for all its members, even with every preemptible task gone if it may preempt. */
export function checkGangDoesNotFit(
  { state, settings }: Simulation,
  task: Task,
  active: Task[],
): void {
  const { config } = task;
  const { constraints, tier, ports } = config.spec;
  const { resources, revocable } = footprintOf(state, task);
  const mayPreempt =
    settings.preemptionEnabled && tier === 'preferred' && !wouldBorrow(state, task);
  const byRack = new Map<string, number>();
  for (const entry of state.ledger.hosts()) {
    const { host } = entry;
    const rack = host.attributes.rack![0]!;
    if (host.mode.startsWith('DRAIN') || constraints.rack?.in?.includes(rack) === false) continue;
    if (aheadOf(state.ledger, entry, config).length > 0) continue;
    const staying = active
      .filter((other) => other.host === host.name)
      .filter(
        (other) => !mayPreempt || (other.config.spec.tier === 'preferred' && !other.borrowed),
      );
    const left = leftOn(
      host,
      staying.map((other) => footprintOf(state, other)),
    );
    const fits = Math.min(
      (revocable ? left.revocableCpu : left.cpu) / resources.cpu,
      left.ram / resources.ram,
      left.disk / resources.disk,
      resources.gpu > 0 ? left.gpu / Math.max(resources.gpu, 1000) : Infinity,
      left.ports / (ports.length + 1),
      constraints.host?.limit ?? Infinity,
    );
    tally(byRack, rack, Math.floor(fits));
  }
  const counts = [...byRack.values()].map((n) => Math.min(n, constraints.rack?.limit ?? n));
  const most = withinOf(config.spec) ? Math.max(0, ...counts) : counts.reduce((a, b) => a + b, 0);
  const size = countOf(state.indexes.job(config.job)!.intent);
  assert(most < size, `${config.job} waits although ${most} of its ${size} members fit`);
}

interface Attempt {
  readonly version: number;
  readonly failures: number;
  /** Whether the first member to stop without finishing had failed by itself. */
  beganWithFailure?: boolean;
  wasLost?: 'surely' | 'perhaps';
}

/** Counts the attempts of batch gangs from the events of their tasks. Call for each server. */
export function watchAttempts({ tables, indexes }: Cluster, blame: (error: unknown) => void): void {
  const attempts = new Map<string, Attempt>();

  function checkCount(job: Job, counted: number): void {
    const attempt = attempts.get(job.name);
    attempts.delete(job.name);
    // A request may give a gang a fresh start.
    if (attempt?.version !== job.version) return;
    const { failures, beganWithFailure, wasLost } = attempt;
    if (beganWithFailure && wasLost === 'perhaps' && counted === failures) return;
    const isCharged = beganWithFailure && wasLost !== 'surely';
    assert.equal(counted, failures + (isCharged ? 1 : 0), `the failures of ${job.name}`);
  }

  function follow(before: Task | undefined, task: Task): void {
    const { status, config, lineage, event } = task;
    const job = indexes.job(config.job);
    if (!job || !config.spec.gang || config.spec.kind !== 'batch') return;
    if (!before) return checkCount(job, lineage.failures);
    if (before.status === 'PENDING' && status === 'ASSIGNED' && !job.amending) {
      const { failures } = lineage;
      attempts.set(job.name, { version: job.version, failures });
      // An atMostOne member is never marked LOST for its host's silence.
      if (config.spec.atMostOne) attempts.get(job.name)!.wasLost = 'perhaps';
    }
    const attempt = attempts.get(job.name);
    if (!attempt || status === before.status) return;
    if (status === 'LOST' && attempt.wasLost !== 'surely')
      attempt.wasLost = event.message === 'Task timed out' ? 'perhaps' : 'surely';
    if (isStopping(status) || (isEnded(status) && status !== 'FINISHED'))
      attempt.beganWithFailure ??= status === 'FAILED' && exitedByItself(task);
  }

  const blaming = (check: () => void): void => {
    try {
      check();
    } catch (error) {
      blame(error);
    }
  };
  tables.tasks.watch('applied', (before, after) => after && blaming(() => follow(before, after)));
  tables.jobs.watch('applied', (before, job) => {
    if (!job?.gang || job.failed.length === 0 || before?.failed.length) return;
    blaming(() => {
      const { failures } = job.gang!.lineage;
      checkCount(job, failures);
      const { maxFailures } = job.intent[0]!.config.spec;
      assert(failures >= maxFailures, `${job.name} has failed with attempts left`);
    });
  });
}
