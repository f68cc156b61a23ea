/** How many more of a task fit: they are placed until none does, and then taken away again. */
import { valuesOf } from '../../model/constraints.ts';
import { Refusal } from '../../model/errors.ts';
import { withinOf } from '../../model/gang.ts';
import { jobKeyOf, partsOf, type TaskSpec } from '../../model/job.ts';
import { ensure, tally } from '../../model/maps.ts';
import { plus } from '../../model/resources.ts';
import { likelyMeant } from '../../model/schema.ts';
import type { Config } from '../../model/task.ts';
import type { Fit, Question } from '../../protocol/simulation.ts';
import { viewOfAmounts } from '../../protocol/values.ts';
import type { Cluster } from '../../scheduler/cluster.ts';
import { NOT_CONNECTED } from '../../scheduler/explain/funnel.ts';
import { quotaStandingOf } from '../../scheduler/explain/borrowing.ts';
import { limitOf } from '../../scheduler/jobs/quota.ts';
import { place } from '../../scheduler/planning/fit.ts';
import { newRequest } from '../../scheduler/queue/request.ts';
import { reasonOf } from '../../scheduler/rules/rules.ts';
import { vetoesOn, viewNow } from '../../scheduler/state/fit.ts';
import type { HostEntry } from '../../scheduler/state/host-entry.ts';
import { timesWithin } from '../../scheduler/state/quota-use.ts';
import { createTask } from '../../scheduler/tasks/lifecycle.ts';
import { checkJobs } from './changes.ts';
import type { World } from './world.ts';

const MAX_PLACED = 250_000;
const TASKS_PER_PASS = 5000;

interface Wanted {
  readonly spec: TaskSpec;
  readonly instances: number;
}

/** A job is named by its key, or by the end of it, or by its role and name. */
export function specToFit(cluster: Cluster, { job, spec }: NonNullable<Question['fit']>): Wanted {
  if (spec) {
    checkJobs(cluster, [spec]);
    return { spec: partsOf(spec).task, instances: spec.instances };
  }
  const specs = cluster.tables.jobs.all().map(({ config }) => config.spec);
  const [found, other] = specs.filter((each) =>
    [jobKeyOf(each), `${each.role}/${each.name}`, each.name].includes(job!),
  );
  if (found && !other) {
    return { spec: found, instances: cluster.indexes.job(jobKeyOf(found))!.instances };
  }
  if (found && other) {
    const keys = `${jobKeyOf(found)} or ${jobKeyOf(other)}`;
    throw new Refusal('invalid', `${job} could be ${keys}; write the whole key.`);
  }
  const meant = likelyMeant(
    job!,
    job!.includes('/') ? specs.map(jobKeyOf) : specs.map(({ name }) => name),
  );
  const fix = meant ? `did you mean ${meant}?` : 'name one that exists, or give a job file.';
  throw new Refusal('not-found', `There is no job ${job}; ${fix}`);
}

export function countFit({ cluster, report }: World, { spec, instances }: Wanted): Fit {
  const { store, tables, indexes, ledger } = cluster;
  return store.rehearse(() => {
    // A new configuration of the same job, so that the job's limits count the tasks that it has.
    const config = {
      key: tables.configs.nextKey,
      job: jobKeyOf(spec),
      spec: { ...spec, sticky: false },
    };
    tables.configs.put(config);
    const withinQuota = allowedByQuota(cluster, config);
    const standIns = standInsFor(cluster, config);
    const seats = Int32Array.from(new Set(standIns.values()), ({ seat }) => seat);
    const had = new Map([...standIns.values()].map((entry) => [entry, entry.tasks.size]));

    let instance = indexes.entryOf(config).current.length;
    let placed = 0;
    for (
      let more = TASKS_PER_PASS;
      more === TASKS_PER_PASS && placed < MAX_PLACED;
      placed += more
    ) {
      for (let i = 0; i < TASKS_PER_PASS; i++) createTask(cluster, config, instance++);
      more = place(cluster, newRequest(ledger, config), seats, TASKS_PER_PASS);
      report({ stage: 'filling the room that is left, tasks', done: placed, total: 0 });
    }

    const taken = [...standIns.values()].map((entry) => entry.tasks.size - had.get(entry)!);
    const gangs = spec.gang
      ? countGangs([...standIns.keys()], taken, { spec, instances })
      : undefined;
    const obstacles = new Map<string, number>();
    for (const entry of ledger.hosts()) {
      const vetoes = vetoesOn(ledger, standIns.get(entry) ?? entry, config);
      for (const reason of entry.link === 'up' ? vetoes.map(reasonOf) : [NOT_CONNECTED])
        tally(obstacles, reason);
    }
    return {
      job: config.job,
      each: viewOfAmounts(spec.resources),
      count: taken.reduce((sum, each) => sum + each, 0),
      ...(gangs !== undefined && { gangs, gangSize: instances }),
      isAtLeast: placed >= MAX_PLACED,
      hosts: taken.filter((each) => each > 0).length,
      withinQuota,
      obstacles: [...obstacles]
        .map(([reason, hosts]) => ({ reason, hosts }))
        .sort((a, b) => b.hosts - a.hosts),
    };
  });
}

/** `taken` says how many members each of the hosts has room for. */
function countGangs(hosts: HostEntry[], taken: number[], { spec, instances }: Wanted): number {
  const within = withinOf(spec);
  const byGroup = new Map<string | undefined, number>();
  for (const [i, { host }] of hosts.entries()) {
    tally(byGroup, within && valuesOf(host.attributes, within)[0], taken[i]);
  }
  return [...byGroup.values()].reduce((sum, room) => sum + Math.floor(room / instances), 0);
}

/**
 * Hosts with the same room take the same number of tasks, unless a limit links them, so only one of
 * them is tried.
 */
function standInsFor({ ledger }: Cluster, config: Config): Map<HostEntry, HostEntry> {
  const demand = ledger.demandOf(config);
  const byRoom = new Map<string, HostEntry>();
  return new Map(
    Array.from(ledger.eligible(demand), (seat) => {
      const entry = ledger.atSeat(seat);
      if (demand.isLiftedByJob || entry.holds.length > 0) return [entry, entry];
      const { gpus, withheldGpu } = entry.usage;
      const room = [
        viewNow(ledger, entry, config).room,
        entry.host.resources.gpu,
        gpus,
        withheldGpu,
      ];
      return [entry, ensure(byRoom, JSON.stringify(room), () => entry)];
    }),
  );
}

function allowedByQuota(cluster: Cluster, config: Config): number | undefined {
  const { role, resources } = config.spec;
  const limit = limitOf(cluster, role);
  if (!limit || cluster.accounts.sizeOf(config).class !== 'prodShared') return undefined;
  // A service may take quota from batch tasks. A batch task gets only what none of them has.
  const used = cluster.quotaUse.mayBorrow(config)
    ? quotaStandingOf(cluster, role).used
    : cluster.accounts.reserved(role);
  return timesWithin(plus(limit, used, -1), resources);
}
