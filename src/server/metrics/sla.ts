/** Aurora's SLA statistics for services, worked out from stored events over the window just past. */
import { isLongRunning } from '../../model/job.ts';
import { ensure } from '../../model/maps.ts';
import { isEnded } from '../../model/status.ts';
import type { Config, Task, TaskEvent } from '../../model/task.ts';
import { isProduction } from '../../model/tiers.ts';
import type { ClusterView } from '../../scheduler/index.ts';
import type { JobEntry } from '../../store/indexes.ts';
import { Distribution } from './distribution.ts';
import type { Bound } from './named.ts';
import { type Figures, slaStatistics, UPTIME_PERCENTS, WAITS } from './sla-statistics.ts';
import { STRIDE, type Work } from './slices.ts';
import { SLOT_SIZES } from './slots.ts';
import type { Statistic } from './statistic.ts';
import { type Times, UptimeReplay, type Window } from './uptime.ts';

export interface SlaOptions {
  readonly windowMs: number;
  readonly nonProduction: boolean;
  readonly bound: Bound;
}

/** What is gathered for a job, for the cluster, or for tasks of one size. */
class Scope {
  readonly waits = new Map<keyof typeof WAITS, Distribution>();
  readonly times: Times = { up: 0, down: 0, unreachable: 0 };
}

const newDistribution = (): Distribution => new Distribution();

export function* computeSla(cluster: ClusterView, options: SlaOptions): Work<Statistic[]> {
  const { indexes, settings, clock } = cluster;
  const window = { fromMs: clock.now() - options.windowMs, toMs: clock.now() };
  const shared = { prod: new Map<string, Scope>(), non_prod: new Map<string, Scope>() };
  const jobs: Figures[] = [];
  const entries = [...indexes.jobs.values()];
  let seen = 0;

  for (const entry of entries) {
    if (++seen % STRIDE === 0) yield;
    const config = entry.job?.config;
    if (!config || !isLongRunning(config.spec)) continue;
    const tierClass = isProduction(settings.tiers[config.spec.tier]!) ? 'prod' : 'non_prod';
    if (tierClass === 'non_prod' && !options.nonProduction) continue;
    const scopeOf = (name: string): Scope => ensure(shared[tierClass], name, () => new Scope());
    const { own, uptimes } = yield* walkJob(entry, window, scopeOf);
    if (jobs.length < options.bound.most) {
      const uptimesSec = uptimes.percentiles(UPTIME_PERCENTS.map((percent) => 100 - percent));
      jobs.push({ ...(yield* figuresOf(config.job, tierClass, own)), uptimesSec });
    } else options.bound.exceeded();
  }

  const wide: Figures[] = [];
  for (const [tierClass, scopes] of Object.entries(shared)) {
    for (const [name, scope] of scopes) wide.push(yield* figuresOf(name, tierClass, scope));
  }
  return slaStatistics(wide, jobs);
}

function* figuresOf(scope: string, tierClass: string, { waits, times }: Scope): Work<Figures> {
  const mediansMs: Figures['mediansMs'] = {};
  for (const [status, distribution] of waits) {
    mediansMs[status] = distribution.percentiles([50])[0];
    yield;
  }
  return { scope, tierClass, times, mediansMs, uptimesSec: [] };
}

function sizeScopes({ spec }: Config): string[] {
  return (['cpu', 'ram', 'disk'] as const).map((resource) => {
    const size = SLOT_SIZES.find((each) => each[resource] >= spec.resources[resource]);
    return `${resource}_${size?.name ?? 'xxlarge'}`;
  });
}

function* walkJob(
  entry: JobEntry,
  window: Window,
  scopeOf: (name: string) => Scope,
): Work<{ own: Scope; uptimes: Distribution }> {
  const [own, whole] = [new Scope(), scopeOf('cluster')];
  const uptimes = new Distribution();
  const replay = new UptimeReplay(window);
  const scopesOfConfig = new Map<Config, Scope[]>();
  const scopesFor = (config: Config): Scope[] => [own, whole, ...sizeScopes(config).map(scopeOf)];

  yield* walkTasks(entry, (task) => {
    const isCurrent = !isEnded(task.status);
    replay.add(task, isCurrent);
    if (task.status === 'RUNNING') {
      uptimes.add(Math.max(0, Math.floor((window.toMs - task.event.atMs) / 1000)));
    }
    if (isCurrent && task.event.atMs > window.fromMs) {
      addWaits(task.event, window, ensure(scopesOfConfig, task.config, scopesFor));
    }
  });
  for (const phase of ['up', 'down', 'unreachable'] as const) {
    own.times[phase] = replay.times[phase];
    whole.times[phase] += replay.times[phase];
  }
  return { own, uptimes };
}

/** By instance, then oldest first. */
function* walkTasks({ ended, current }: JobEntry, visit: (task: Task) => void): Work<void> {
  let page = ended.take(STRIDE);
  let next = 0;
  for (let instance = 0, steps = 1; instance < current.length || page[next]; steps++) {
    const old = page[next];
    if (old && old.instance <= instance) {
      visit(old);
      if (++next === page.length) [page, next] = [ended.take(STRIDE, old), 0];
    } else {
      const task = current[instance++];
      if (task) visit(task);
    }
    if (steps % STRIDE === 0) yield;
  }
  yield;
}

/** Adds each first arrival inside the window, and returns when the task became PENDING. */
function addWaits(event: TaskEvent, window: Window, scopes: Scope[]): number | undefined {
  const { status, atMs, previous } = event;
  if (status === 'PENDING') return atMs;
  const pendingAtMs = previous && addWaits(previous, window, scopes);
  if (status !== 'ASSIGNED' && status !== 'STARTING' && status !== 'RUNNING') return pendingAtMs;
  if (pendingAtMs === undefined || atMs <= window.fromMs || atMs > window.toMs) return pendingAtMs;
  // Returning to a state after a partition does not count as reaching it.
  for (let earlier = previous; earlier; earlier = earlier.previous) {
    if (earlier.status === status) return pendingAtMs;
  }
  for (const { waits } of scopes) ensure(waits, status, newDistribution).add(atMs - pendingAtMs);
  return pendingAtMs;
}
