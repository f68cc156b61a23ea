/** The real scheduler, with its default settings, on virtual time and the jobs of a log. */
import { DAY, SECOND } from '../../src/model/clock.ts';
import { GANGS } from '../../src/model/gang.ts';
import { jobKeyOf } from '../../src/model/job.ts';
import { NO_RESOURCES } from '../../src/model/resources.ts';
import type { Task } from '../../src/model/task.ts';
import {
  applyJob,
  type ClusterView,
  DEFAULT_SETTINGS,
  type Driver,
  deleteJob,
  startScheduler,
  withinBounds,
} from '../../src/scheduler/index.ts';
import { copyOf } from '../../src/server/simulator/copy.ts';
import { seededRandom } from '../../src/server/simulator/random.ts';
import { START_MS, VirtualTime } from '../../src/server/simulator/time.ts';
import { specOf } from '../../test/simulation/cluster.ts';
import { check } from '../measure.ts';
import type { LoggedJob } from './swf.ts';

export interface Machine {
  readonly hosts: number;
  readonly cores: number;
}

export interface Run {
  readonly job: string;
  readonly hosts: number;
  readonly submitMs: number;
  readonly runMs: number;
  /** When it first had hosts. */
  firstStartMs?: number;
  /** Of the attempt that ran to the end. */
  startMs?: number;
  /** The scheduler ended a task of it. */
  wasStopped?: true;
}

/** Longer than this with jobs waiting and none running, and they will never start. */
const MAX_IDLE_MS = DAY;

/** A job asks for whole hosts. Its run time is nowhere in what the scheduler gets. */
function gangOf({ line, user, processors, limitMs }: LoggedJob, cores: number) {
  return specOf({
    role: `user-${user ?? 'unknown'}`,
    name: `line-${line}`,
    kind: 'batch',
    command: 'compute',
    gang: true,
    instances: Math.ceil(processors / cores),
    resources: { cpu: cores, ram: `${cores}GiB`, disk: '1GiB' },
    ...(limitMs !== undefined && { timeLimit: `${limitMs}ms` }),
  });
}

/** `submitted` is called once the scheduler has had a moment for each submission. */
export async function replay(
  jobs: readonly LoggedJob[],
  { hosts, cores }: Machine,
  submitted: (cluster: ClusterView) => void,
): Promise<Run[]> {
  const time = new VirtualTime();
  const unfinished = new Map<string, Run & { running: number }>();
  /** By host. */
  const running = new Map<string, { readonly taskId: string; readonly cancel: () => void }>();
  let busyAtMs = time.nowMs;

  const report = (host: string, taskId: string, state: string): void =>
    void listener.statuses({ host, acknowledge() {} }, [{ taskId, state }]);

  function finish(host: string, { id, config }: Task): void {
    const run = unfinished.get(config.job)!;
    running.delete(host);
    busyAtMs = time.nowMs;
    report(host, id, 'TASK_FINISHED');
    if (--run.running === 0) unfinished.delete(run.job);
  }

  const driver: Driver = {
    overhead: NO_RESOURCES,
    launch(host, task) {
      const run = unfinished.get(task.config.job)!;
      check(!running.has(host), `${host} was given two tasks`);
      if (run.running++ === 0) {
        const placed = cluster.indexes.entryOf(task.config).current.filter((each) => each?.host);
        check(placed.length === run.hosts, `the gang ${run.job} was partly placed`);
        run.firstStartMs ??= time.nowMs;
        run.startMs = time.nowMs;
      }
      time.send(0, () => report(host, task.id, 'TASK_RUNNING'));
      const cancel = time.timer(run.runMs, () => finish(host, task));
      running.set(host, { taskId: task.id, cancel });
    },
    kill(host, taskId) {
      const process = running.get(host);
      if (process?.taskId !== taskId) return;
      const run = unfinished.get(cluster.indexes.task(taskId)!.config.job)!;
      process.cancel();
      running.delete(host);
      run.running--;
      run.wasStopped = true;
      time.send(0, () => report(host, taskId, 'TASK_KILLED'));
    },
    // These hosts lose no message, and no limit changes.
    reconcile() {},
    setTimeLimit() {},
    resume() {},
  };

  const { cluster, listener } = await startScheduler({
    database: copyOf([], time),
    driver,
    askCoordinator() {},
    settings: DEFAULT_SETTINGS,
    clock: time.clock(),
    random: seededRandom(1),
    observe(observation) {
      if (observation.type === 'error') throw observation.error;
    },
    failed(error) {
      throw error;
    },
  });
  const { store, tables, indexes } = cluster;

  // A job is deleted once it is over, so that a log of any length fits in the server's memory.
  tables.tasks.watch('applied', (before, after) => {
    if (after?.status !== 'FINISHED' || before?.status === 'FINISHED') return;
    const { job: name } = after.config;
    time.send(0, () => {
      const job = unfinished.has(name) ? undefined : indexes.job(name);
      const isOver = job && !job.deleting && !indexes.entryOf(job.config).current.some(Boolean);
      if (isOver) store.transact(() => deleteJob(cluster, job));
    });
  });

  for (let i = 0; i < hosts; i++) {
    const facts = {
      name: `host-${i}`,
      address: `host-${i}`,
      attributes: {},
      resources: { cpu: cores * 1000, ram: cores * 1024, disk: 1024, gpu: 0 },
      revocableCpu: 0,
      features: [GANGS],
      ports: { first: 20_000, last: 29_999 },
    };
    listener.hostUp({ facts, credentialHash: '', tasks: [] }, () => {});
  }
  time.settle();

  const offsetMs = START_MS + DAY - (jobs[0]?.submitMs ?? 0);
  const runs = jobs.map((logged) => {
    time.advance(offsetMs + logged.submitMs - time.nowMs);
    const spec = gangOf(logged, cores);
    const job = jobKeyOf(spec);
    const run = {
      job,
      hosts: spec.instances,
      submitMs: time.nowMs,
      runMs: logged.runMs,
      running: 0,
    };
    unfinished.set(job, run);
    busyAtMs = time.nowMs;
    store.transact(() => withinBounds(cluster, job, () => applyJob(cluster, spec)));
    time.timer(SECOND, () => submitted(cluster));
    return run;
  });
  while (unfinished.size > 0) {
    time.step();
    const isStuck = running.size === 0 && time.nowMs > busyAtMs + MAX_IDLE_MS;
    if (isStuck) check(false, `${[...unfinished.keys()][0]} never starts on an empty cluster`);
  }
  return runs;
}
