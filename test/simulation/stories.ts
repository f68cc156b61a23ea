/** Shorthand for tests of the placement rules. Hosts have 4 cores and 8 GiB unless told otherwise. */
import fc from 'fast-check';
import type { JobInput } from '../../src/model/job.ts';
import { isOnHost, type Status } from '../../src/model/status.ts';
import { eventsOf, type Task } from '../../src/model/task.ts';
import { converge } from '../../src/scheduler/jobs/convergence.ts';
import { batch, type HostInput, type Simulation, service } from './cluster.ts';

export const cores = (cpu: number, more: Partial<JobInput> = {}) => ({
  resources: { cpu },
  ...more,
});
export const preferred = (name: string, cpu: number, more: Partial<JobInput> = {}) =>
  service(name, cores(cpu, { tier: 'preferred', ...more }));
export const on = (host: string) => ({ constraints: { host } });
export const stopsIn = (ms: number) => ({ env: { STOP_MS: String(ms) } });
export const inRacks = (...racks: string[]): HostInput[] =>
  racks.map((rack) => ({ attributes: { rack: [rack] } }));

/** Deploys jobs one after another, letting each settle. */
export function run(cluster: Simulation, ...jobs: JobInput[]): void {
  for (const job of jobs) {
    cluster.deploy(job);
    cluster.settle();
  }
}

/** Deploys a job and writes its tasks straight into these states. Nothing has reacted yet. */
export function plant(
  cluster: Simulation,
  input: JobInput,
  states: { status: Status; host?: string }[],
) {
  const job = cluster.deploy({ ...input, instances: Math.max(1, states.length) });
  cluster.write((state) => {
    converge(state, job, job.unapplied);
    states.forEach((given, i) =>
      state.tables.tasks.put({ ...cluster.task(job.name, i), ...given }),
    );
  });
  return job;
}

export const hostsOf = (cluster: Simulation, job: string) =>
  cluster
    .tasks(job)
    .filter((task) => isOnHost(task.status))
    .map((task) => task.host!)
    .sort();

export const victimsIn = (cluster: Simulation): Task[] =>
  cluster.tasks().filter((task) => eventsOf(task).some(({ status }) => status === 'PREEMPTING'));

export const victimNames = (cluster: Simulation) =>
  victimsIn(cluster)
    .map((task) => task.config.spec.name)
    .sort();

/** The amounts of test/cases, in Boreal's whole units. */
export const amountsOf = ({ cpu = 0, ram = 0, disk = 0, gpu = 0 } = {}) => ({
  cpu: Math.round(cpu * 1000),
  ram,
  disk,
  gpu: gpu * 1000,
});

interface CaseTask {
  resources: { cpu: number; ram: number; disk: number; gpu?: number; ports?: number };
  constraints?: { name: string; values?: string[]; negated?: boolean; limit?: number }[];
}

/** A task of test/cases as the fields of a job. */
export function fieldsOf({ resources, constraints = [], ...rank }: CaseTask) {
  const { cpu, ram, disk, gpu, ports = 0 } = resources;
  return {
    ...rank,
    resources: { cpu, gpu, ram: `${ram}MiB`, disk: `${disk}MiB` },
    ports: Array.from({ length: ports }, (_, i) => `port${i}`),
    constraints: Object.fromEntries(
      constraints.map(({ name, values, negated, limit }) => [
        name,
        limit ? { limit } : negated ? { notIn: values } : { in: values },
      ]),
    ),
  };
}

const pick = fc.constantFrom;

export const anyHost: fc.Arbitrary<HostInput> = fc.record({
  resources: fc.record({
    cpu: pick(2000, 4000, 6000),
    ram: pick(4096, 8192),
    gpu: pick(0, 0, 2000),
  }),
  revocableCpu: pick(0, 2000),
  attributes: fc.record({ rack: pick(['a'], ['b'], ['c']), zone: pick(['east'], ['west']) }),
  ports: pick({ first: 20_000, last: 20_002 }, { first: 20_000, last: 20_099 }),
});

export const anyHosts = fc.array(anyHost, { minLength: 1, maxLength: 5 });

/** Jobs that never end by themselves, and take a second to stop. */
export const anyJob = (name: string): fc.Arbitrary<JobInput> =>
  fc
    .record({
      role: pick('www', 'www', 'db'),
      kind: pick('service', 'batch'),
      tier: pick('preferred', 'preemptible', 'preemptible', 'revocable'),
      priority: pick(0, 0, 1, 2),
      instances: fc.integer({ min: 1, max: 5 }),
      resources: fc.record({
        cpu: pick(0.5, 1, 2, 3),
        ram: pick('512MiB', '2GiB', '5GiB'),
        gpu: pick(0, 0, 0, 0, 0.5, 1),
      }),
      ports: pick([], [], ['http']),
      constraints: pick(
        {},
        {},
        {},
        { rack: 'limit:1' },
        { host: 'limit:2' },
        { zone: 'east' },
        { rack: '!a' },
      ),
    })
    .map((fields) =>
      batch(name, { ...fields, command: 'serve', ...stopsIn(1000) } as Partial<JobInput>),
    );

export const anyJobs = (prefix: string, most: number): fc.Arbitrary<JobInput[]> =>
  fc
    .array(anyJob(prefix), { minLength: 1, maxLength: most, size: 'max' })
    .map((jobs) => jobs.map((job, i) => ({ ...job, name: `${prefix}${i}` })));

/** RUNS=5000 looks harder, and SEED=2 elsewhere. */
export const seeded = (numRuns: number) => ({
  seed: Number(process.env.SEED ?? 1),
  numRuns: Number(process.env.RUNS ?? numRuns),
});
