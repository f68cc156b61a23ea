/** The smallest changes to a job that would get it placed. Each is rehearsed before it is offered. */
import { Refusal } from '../../model/errors.ts';
import { type Job, specOf } from '../../model/intent.ts';
import { type JobSpec, jobKeyOf } from '../../model/job.ts';
import { jobSchema } from '../../model/job-schema.ts';
import { type Ranges, rangesOf } from '../../model/ranges.ts';
import { formatAmount, RESOURCE_NAMES, type ResourceName } from '../../model/resources.ts';
import { isOnHost } from '../../model/status.ts';
import type { Task } from '../../model/task.ts';
import { tierRank } from '../../model/tiers.ts';
import { counted } from '../../model/words.ts';
import type { WhyGroup } from '../../protocol/rest.ts';
import { activeUpdateOf, currentTasksOf } from '../../store/indexes.ts';
import type { Cluster } from '../cluster.ts';
import { applyJob } from '../controllers/changes.ts';
import { abortUpdate, skipToEnd } from '../controllers/update-control.ts';
import { missOf, nearestMiss } from '../queue/nearest-fit.ts';
import { constraintText } from '../rules/constraints.ts';
import type { Veto } from '../rules/rules.ts';
import type { Assessment } from './obstacles.ts';
import { playOut } from './rehearsal.ts';

/** A larger job is rehearsed with only this many of its waiting instances. */
const MAX_INSTANCES_TRIED = 200;
const MAX_PRIORITY = 2 ** 31 - 1;

type Change = Partial<Pick<JobSpec, 'resources' | 'constraints' | 'tier' | 'priority'>>;

interface Idea {
  readonly change: Change;
  /** The start of the suggestion. What it gains is appended. */
  readonly text: string;
  /** Hosts that it is known to fit on. */
  readonly hosts?: number;
}

interface Gain {
  readonly fits: number;
  readonly victims: readonly Task[];
}

/** Yields before each rehearsal. A job that is changed meanwhile gets no suggestions. */
export function* suggestionsFor(
  cluster: Cluster,
  job: Job,
  waiting: readonly number[],
  hosts: readonly Assessment[],
): Generator<void, WhyGroup['suggestions']> {
  const spec = specOf(job);
  // A change may replace the running instances too, so a small job is tried whole.
  const whole = job.instances <= MAX_INSTANCES_TRIED;
  const tried = waiting.slice(0, MAX_INSTANCES_TRIED);
  const instances = whole ? job.intent : rangesOf(tried);

  const isCurrent = (): boolean => cluster.tables.jobs.get(job.key)?.version === job.version;

  function* verified(ideas: readonly Idea[]): Generator<void, WhyGroup['suggestions']> {
    const suggestions: WhyGroup['suggestions'] = [];
    for (const idea of ideas) {
      yield;
      if (!isCurrent()) break;
      const changed = { ...spec, ...idea.change };
      // A change can make the job invalid, such as less disk than its logs may take.
      const valid = jobSchema.safeEncode(changed).data;
      const gain = valid && rehearse(cluster, changed, instances, tried);
      if (!gain) continue;
      const written = Object.entries(valid);
      const change = Object.fromEntries(written.filter(([field]) => field in idea.change));
      const text = sentence(idea, gain, tried.length, tried.length < waiting.length);
      suggestions.push({ text, change, fits: gain.fits });
    }
    return suggestions;
  }

  const promoting = promotions(cluster, job);
  const single = yield* verified([...shrinkings(spec, hosts), ...loosenings(spec, hosts)]);
  const fitting = single.length > 0 ? single : yield* verified(allAtOnce(spec, hosts));
  const promoted = yield* verified(promoting);
  return isCurrent() ? [...fitting, ...promoted] : [];
}

function rehearse(
  cluster: Cluster,
  spec: JobSpec,
  instances: Ranges,
  waiting: readonly number[],
): Gain | undefined {
  return cluster.store.rehearse(() => {
    try {
      // A stuck update must not refuse the change: that is when a suggestion is needed most.
      const update = activeUpdateOf(cluster.indexes.jobs.get(jobKeyOf(spec))!);
      if (update) abortUpdate(cluster, update);
      const job = skipToEnd(cluster, applyJob(cluster, spec).job);
      const entry = cluster.indexes.entryOf(job.config);
      const isPlaced = (task: Task | undefined): boolean =>
        task !== undefined && isOnHost(task.status);
      const placed = (): number => currentTasksOf(entry, instances).filter(isPlaced).length;
      const before = placed();
      // "It fits" must not mean "once other jobs have moved".
      const { victimsOf } = playOut(cluster, [{ job, instances }], { makesGaps: false });
      const victims = [...victimsOf.values()].flat();
      // Count only real gains: not an instance that displaces a sibling, nor a failed one that runs
      // again.
      const fits = Math.min(
        placed() - before,
        waiting.filter((i) => isPlaced(entry.current[i])).length,
      );
      return fits > 0 ? { fits, victims } : undefined;
    } catch (error) {
      // The change would be refused, for example because of the quota.
      if (error instanceof Refusal) return undefined;
      throw error;
    }
  });
}

function sentence(idea: Idea, { fits, victims }: Gain, tried: number, more: boolean): string {
  const whole = tried === 2 ? 'both' : `all ${tried}`;
  const howMany = more ? `at least ${fits}` : fits >= tried ? whole : `${fits} of the ${tried}`;
  const note = tried === 1 ? '' : `, enough for ${howMany}`;
  if (victims.length > 0) {
    const hosts = new Set(victims.map((task) => task.host));
    const where = hosts.size === 1 ? victims[0]?.host : counted(hosts.size, 'host');
    return `${idea.text} it would preempt ${counted(victims.length, 'task')} on ${where}${note}`;
  }
  if (idea.hosts) return `${idea.text} fits on ${counted(idea.hosts, 'host')}${note}`;
  return `${idea.text} ${tried === 1 ? 'it' : howMany} ${fits === 1 ? 'fits' : 'fit'}`;
}

/** What a task could ask of a resource and still fit, where that is all that is short. */
function fittingAmount(spec: JobSpec, veto: Veto, name: ResourceName): number {
  if (veto.code !== 'INSUFFICIENT_RESOURCES' || veto.resource !== name) return 0;
  const most = spec.resources[name] - (veto.need - veto.free);
  return name === 'ram' || name === 'disk' ? roundSize(most) : most;
}

/** Down to a size that a person would write: 7.5GiB for 7853MiB. */
function roundSize(mib: number): number {
  const step = mib >= 2 ** 16 ? 2 ** 10 : mib >= 2 ** 12 ? 2 ** 8 : 1;
  return mib - (mib % step);
}

function shrinkings(spec: JobSpec, hosts: readonly Assessment[]): Idea[] {
  return RESOURCE_NAMES.flatMap((name) => {
    const amounts = hosts.map(({ vetoes }) =>
      vetoes.length === 1 ? fittingAmount(spec, vetoes[0]!, name) : 0,
    );
    const most = amounts.reduce((a, b) => Math.max(a, b), 0);
    if (most === 0) return [];
    return {
      change: { resources: { ...spec.resources, [name]: most } },
      text: `${name} ${formatAmount(name, most)} or less`,
      hosts: amounts.filter((amount) => amount === most).length,
    };
  });
}

function without(spec: JobSpec, attributes: readonly string[]): Idea {
  const kept = Object.entries(spec.constraints).filter(([name]) => !attributes.includes(name));
  const text = `without ${attributes.map((name) => constraintText(spec, name)).join(' and ')}`;
  return { change: { constraints: Object.fromEntries(kept) }, text };
}

const attributesIn = (vetoes: readonly Veto[]): string[] => [
  ...new Set(vetoes.flatMap((veto) => ('attribute' in veto ? veto.attribute : []))),
];

function loosenings(spec: JobSpec, hosts: readonly Assessment[]): Idea[] {
  const soleObstacles = hosts.flatMap(({ vetoes }) => (vetoes.length === 1 ? vetoes : []));
  return attributesIn(soleObstacles).map((attribute) => without(spec, [attribute]));
}

/**
 * For when no single change is enough: all the changes that the nearest host with free room needs.
 */
function allAtOnce(spec: JobSpec, hosts: readonly Assessment[]): Idea[] {
  const isCurable = (veto: Veto): boolean =>
    'attribute' in veto || RESOURCE_NAMES.some((name) => fittingAmount(spec, veto, name) > 0);
  const curable = hosts.filter(({ vetoes }) => vetoes.length > 1 && vetoes.every(isCurable));
  const nearest = nearestMiss(curable.map(({ entry, vetoes }) => missOf(entry.host.name, vetoes)));
  if (!nearest) return [];

  const resources = { ...spec.resources };
  const smaller = nearest.vetoes.flatMap((veto) => {
    if (veto.code !== 'INSUFFICIENT_RESOURCES') return [];
    if (veto.resource === 'ports' || veto.resource === 'places') return [];
    resources[veto.resource] = fittingAmount(spec, veto, veto.resource);
    return `${veto.resource} ${formatAmount(veto.resource, resources[veto.resource])}`;
  });
  const attributes = attributesIn(nearest.vetoes);
  const parts: Idea[] = [
    ...(smaller.length > 0
      ? [{ change: { resources }, text: `with ${smaller.join(' and ')}` }]
      : []),
    ...(attributes.length > 0 ? [without(spec, attributes)] : []),
  ];
  const change = parts.reduce<Change>((all, part) => ({ ...all, ...part.change }), {});
  return [{ change, text: parts.map((part) => part.text).join(' and ') }];
}

function promotions({ ledger, settings }: Cluster, job: Job): Idea[] {
  const demand = ledger.demandOf(job.config);
  const ideas: Idea[] = Object.entries(settings.tiers)
    .filter(([, tier]) => tierRank(tier) > tierRank(demand.tier))
    .map(([tier]) => ({ change: { tier }, text: `as tier ${tier}` }));
  const rivals = ledger.shares.rivalPriorities(demand).filter((rival) => rival >= demand.priority);
  const priority = rivals.reduce((a, b) => Math.max(a, b), -Infinity) + 1;
  if (rivals.length > 0 && priority <= MAX_PRIORITY) {
    ideas.push({ change: { priority }, text: `with priority ${priority}` });
  }
  return ideas;
}
