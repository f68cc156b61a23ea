/** Shorthand for tests of updates and drains. */
import { must } from '../../src/model/errors.ts';
import type { JobInput } from '../../src/model/job.ts';
import { parseRanges } from '../../src/model/ranges.ts';
import { isEnded } from '../../src/model/status.ts';
import { isActive, type Update, type UpdateStatus } from '../../src/model/update.ts';
import type { Cluster } from '../../src/scheduler/cluster.ts';
import { type Applied, applyJob } from '../../src/scheduler/controllers/changes.ts';
import { drainOf, stepsOf, waitInDrain } from '../../src/scheduler/explain/waits.ts';
import { removeHost } from '../../src/scheduler/hosts/membership.ts';
import { drainHost, setMode } from '../../src/scheduler/hosts/modes.ts';
import { type Simulation, service, specOf } from './cluster.ts';

/** A release of the service `web`. Releases differ in one variable. */
export function web(release: number, fields: Partial<JobInput> = {}): JobInput {
  return service('web', { ...fields, env: { RELEASE: String(release), ...fields.env } });
}

export const CRASHES = { command: 'sleep 1; exit 3' };
export const NEVER_STARTS = { env: { START_MS: 'Infinity' } };

/** Applies a job, or only some of its instances, and lets it settle. */
export function roll(cluster: Simulation, input: JobInput, instances?: string): Applied {
  const only = instances === undefined ? undefined : parseRanges(instances);
  const applied = cluster.write((state) => applyJob(state, specOf(input), { only }));
  cluster.settle();
  return applied;
}

/** The latest. */
export const updateOf = ({ state }: Simulation): Update =>
  must(state.tables.updates.all().at(-1), 'an update');

/** For example `steer(cluster, pauseUpdate)`. */
export function steer(
  cluster: Simulation,
  how: (state: Cluster, update: Update) => Update,
): UpdateStatus {
  const { status } = cluster.write((state) => how(state, updateOf(cluster)));
  cluster.settle();
  return status;
}

export function outcome(cluster: Simulation): UpdateStatus {
  cluster.until(() => !isActive(updateOf(cluster)));
  cluster.settle();
  return updateOf(cluster).status;
}

/** By instance, such as `2 2 - 1`. An instance with two copies is `1+2`. */
export function releases(cluster: Simulation): string {
  const tasks = cluster.tasks('web').filter(({ status }) => !isEnded(status));
  const length = Math.max(0, ...tasks.map(({ instance }) => instance + 1));
  const of = (i: number): string =>
    tasks.flatMap((t) => (t.instance === i ? t.config.spec.env.RELEASE : [])).join('+');
  return Array.from({ length }, (_, i) => of(i) || '-').join(' ');
}

/** From now on, the instances that updates take, in the groups in which they are taken. */
export function watchTurns({ state }: Simulation): number[][] {
  const turns: number[][] = [];
  let turn: number[] = [];
  state.tables.steps.watch('applied', (before, after) => {
    if (!before && turn.push(after!.instance) === 1) turns.push(turn);
  });
  state.tables.updates.watch('applied', () => (turn = []));
  return turns;
}

/** From now on, the fewest instances of `web` that really serve at any one time. */
export function watchServing(cluster: Simulation): () => number {
  let fewest = Infinity;
  cluster.time.afterStep = () => {
    const serving = [...cluster.hosts.values()].flatMap((host) =>
      [...host.processes.values()]
        .filter(({ spec, stopping }) => spec.name === 'web' && !stopping)
        .filter(({ taskId }) => host.statusOf(taskId)?.state === 'TASK_RUNNING'),
    );
    fewest = Math.min(fewest, new Set(serving.map(({ instance }) => instance)).size);
  };
  return () => fewest;
}

export const updateWaits = (cluster: Simulation) =>
  stepsOf(cluster.state, updateOf(cluster)).map(({ waitingOn }) => waitingOn?.detail);

const entryOf = ({ state }: Simulation, host: string) => must(state.ledger.host(host), host);

export function drain(cluster: Simulation, host: string, withinMs?: number): void {
  cluster.write((state) => drainHost(state, entryOf(cluster, host), withinMs));
  cluster.settle();
}

export function enterMode(cluster: Simulation, host: string, mode: 'NONE' | 'SCHEDULED'): void {
  cluster.write((state) => setMode(state, entryOf(cluster, host), mode));
  cluster.settle();
}

export function remove(cluster: Simulation, host: string): void {
  cluster.cutOff(host);
  cluster.advance(1);
  cluster.write((state) => removeHost(state, entryOf(cluster, host)));
  cluster.settle();
}

export function drainView(cluster: Simulation, host: string) {
  const view = drainOf(cluster.state, entryOf(cluster, host));
  const tasks = view.tasks.map((task) => ({
    ...task,
    waitingOn: waitInDrain(cluster.state, task.id),
  }));
  return { ...view, tasks };
}

export const modeOf = (cluster: Simulation, host: string) => entryOf(cluster, host).host.mode;

export const drainWaits = (cluster: Simulation, host: string) =>
  drainView(cluster, host).tasks.map(({ waitingOn }) => waitingOn?.detail);
