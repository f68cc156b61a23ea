import { ensure } from '../../model/maps.ts';
import { RESOURCE_NAMES } from '../../model/resources.ts';
import type {
  Census,
  Departure,
  FewestHosts,
  Fit,
  Prediction,
  Waiting,
} from '../../protocol/simulation.ts';
import { hiddenLine } from './access.ts';
import { quotaTable } from './quotas.ts';
import { bad, bold, busy, dim, good, indent, item, section, table } from './style.ts';
import { localTime, number, plural, someOf, someRanges, span } from './words.ts';

const MAX_ROWS = 12;
const GANG_HOSTS_SHOWN = 2;
const AT_ONCE_MS = 5000;

/** Cuts a list short, and says how many of `total` are left out. */
type Listing = <T>(all: readonly T[], view: (some: T[]) => string[], total?: number) => string[];

function listing(most: number): Listing {
  return (all, view, total = all.length) => {
    const some = all.slice(0, most);
    const hint = all.length > most ? '; --all lists them' : '';
    const rest = total - some.length;
    return [...view(some), ...(rest > 0 ? [dim(`… and ${number(rest)} more${hint}`)] : [])];
  };
}

/** For a list whose rows are groups of tasks, and which the answer itself has cut short. */
const unlisted = (tasks: number): string[] =>
  tasks > 0 ? [dim(`… and ${plural(tasks, 'more task')}, too many to list`)] : [];

const nameOf = ({ job, instance }: { job: string; instance: number }): string =>
  `${job}/${instance}`;

const obstacleList = (obstacles: Fit['obstacles']): string =>
  obstacles.map(({ reason, hosts }) => `${reason} (${plural(hosts, 'host')})`).join(', ');

/** A row for each instance, or for all the members of a gang. */
function rowsOf(departures: readonly Departure[]): Departure[][] {
  const rows = new Map<string, Departure[]>();
  for (const each of departures)
    ensure(rows, each.gang ? each.job : nameOf(each), () => []).push(each);
  return [...rows.values()];
}

function departureRow(members: readonly Departure[], most: number): string[] {
  // The others leave because one did.
  const first = members.find(({ cause }) => cause !== 'gang') ?? members[0]!;
  const hosts = (names: string[]): string => someOf([...new Set(names)], 'and', most);
  const nowhere = first.outcome === 'stops' ? dim('stops') : bad('nowhere');
  return [
    first.gang ? `${first.job} (gang of ${number(members.length)})` : nameOf(first),
    hosts(members.map(({ from }) => from)),
    hosts(members.flatMap(({ to }) => to ?? [])) || nowhere,
    first.downMs === undefined ? '' : first.downMs === 0 ? 'no' : span(first.downMs),
    first.preemptedBy ?? first.cause,
  ];
}

/** `total` also counts those that the answer has left out. */
function departureTable(
  departures: readonly Departure[],
  total: number,
  list: Listing,
  all: boolean,
): string[] {
  const isPreemption = departures[0]?.cause === 'preemption';
  const heads = ['INSTANCE', 'FROM', 'TO', 'DOWN', isPreemption ? 'FOR' : 'CAUSE'];
  const rows = rowsOf(departures);
  const view = (some: Departure[][]): string[] =>
    table(
      some.map((members) => departureRow(members, all ? Infinity : GANG_HOSTS_SHOWN)),
      heads,
    );
  return list(rows, view, rows.length + total - departures.length);
}

/** Empty if it is at once. */
function whenStarted(starts: Prediction['starts']): string {
  const times = starts.map(({ afterMs }) => afterMs);
  const [firstMs, lastMs] = [Math.min(...times), Math.max(...times)];
  if (lastMs < AT_ONCE_MS) return '';
  const [first, last] = [firstMs < AT_ONCE_MS ? '0s' : span(firstMs), span(lastMs)];
  return first === last ? first : `${first} to ${last}`;
}

function startTable({ starts, totals }: Prediction, list: Listing, all: boolean): string[] {
  const byJob = new Map<string, Prediction['starts']>();
  for (const start of starts) ensure(byJob, start.job, () => []).push(start);
  const someWait = starts.some(({ afterMs }) => afterMs >= AT_ONCE_MS);
  const row = ([job, own]: [string, Prediction['starts']]): string[] => [
    job,
    `${own[0]?.gang ? 'gang of ' : ''}${number(own.length)}`,
    whenStarted(own) || (someWait ? 'at once' : ''),
    someOf([...new Set(own.map(({ host }) => host))], 'and', all ? Infinity : undefined),
  ];
  return [
    ...list([...byJob], (some) => table(some.map(row), ['JOB', 'TASKS', 'AFTER', 'ON'])),
    ...unlisted(totals.started - starts.length),
  ];
}

function waitingView(group: Waiting, all: boolean): string[] {
  const { job, instances, count, already, serving, reason, obstacles, suggestions } = group;
  const remarks = [
    group.gang ? `a gang of ${number(count)}` : plural(count, 'task'),
    ...(already > 0 ? [`${already < count ? `${number(already)} ` : ''}waiting already`] : []),
    ...(serving > 0 ? [`${number(serving)} with the old task still running`] : []),
  ];
  return [
    `${job}/${all ? instances : someRanges(instances)} ${dim(`(${remarks.join(', ')})`)}: ${reason}`,
    ...indent([
      ...(obstacles.length > 0 ? item(dim('•'), obstacleList(obstacles)) : []),
      ...suggestions.flatMap((text) => item(good('→'), text)),
      ...(group.hidden && obstacles.length > 0 ? [hiddenLine('Suggestions are')] : []),
    ]),
  ];
}

function breachTable(breaches: Prediction['brokenSlas']): string[] {
  const rows = breaches.map(({ job, required, lowest, forMs }) => [
    job,
    number(required),
    bad(number(lowest)),
    forMs === null ? bad('for good') : span(forMs),
  ]);
  return table(rows, ['JOB', 'NEEDS UP', 'FALLS TO', 'SHORT']);
}

function drainsView({ drains, stuck, totals }: Prediction, list: Listing): string[] {
  const slowestFirst = drains.toSorted((a, b) => b.left - a.left || b.afterMs! - a.afterMs!);
  const drainLine = ({ host, afterMs, left }: (typeof drains)[number]): string =>
    afterMs === null
      ? `${bad('✗')} ${host} keeps ${plural(left, 'task')}`
      : `${good('✓')} ${host} is empty after ${span(afterMs)}`;
  const stuckRow = (task: (typeof stuck)[number]): string[] => [
    nameOf(task),
    task.host,
    task.reason,
  ];
  return [
    ...list(slowestFirst, (some) => some.map(drainLine)),
    ...list(stuck, (some) => table(some.map(stuckRow), ['STAYS', 'ON', 'BECAUSE']), totals.stuck),
  ];
}

function fitView(fit: Fit): string[] {
  const { job, each, gangs, gangSize, isAtLeast, hosts, obstacles } = fit;
  const count = gangs ?? fit.count;
  const withinQuota = fit.withinQuota && Math.floor(fit.withinQuota / (gangSize ?? 1));
  const size = `${each.cpu} cpu, ${each.ram} ram, ${each.disk} disk${each.gpu ? `, ${each.gpu} gpu` : ''}`;
  const many = count === 0 ? 'No' : `${isAtLeast ? 'At least ' : ''}${number(count)}`;
  const where = count > 0 && !gangSize ? `, on ${plural(hosts, 'host')}` : '';
  return [
    `${bold(`${many} more of ${job} ${count === 1 ? 'fits' : 'fit'}`)} without preempting${where}.`,
    ...indent([
      gangSize
        ? `Each is a gang of ${number(gangSize)}, and a member takes ${size}.`
        : `Each takes ${size}.`,
      ...(withinQuota !== undefined && withinQuota < count
        ? [busy(`Its role's quota allows only ${number(withinQuota)} of them.`)]
        : []),
      ...(isAtLeast || obstacles.length === 0 ? [] : [`Then: ${obstacleList(obstacles)}.`]),
    ]),
  ];
}

function fewestView(fewest: FewestHosts, most: number): string[] {
  const { count, atLeast, inUse, unplaced, spare } = fewest;
  const but = unplaced > 0 ? `, but for ${plural(unplaced, 'task')} that found no host` : '';
  const bound = atLeast < count ? `Fewer than ${number(atLeast)} could not.` : 'Fewer could not.';
  return [
    `${bold(`${plural(count, 'host')} would hold the work`)}${but}; it is on ${number(inUse)}. ${bound}`,
    ...indent([
      ...(spare.length > 0 ? [`Left over: ${someOf(spare, 'and', most)}.`] : []),
      'That leaves no room for a failure, a drain or the tasks that wait.',
    ]),
  ];
}

function censusTable({ before, after }: Prediction): string[] {
  const resources = RESOURCE_NAMES.filter(
    (name) => name !== 'gpu' || before.capacity.gpu + after.capacity.gpu > 0,
  );
  const row = (when: string, { hosts, tasks, waiting, allocated }: Census): string[] => [
    when,
    ...[hosts, tasks, waiting].map(number),
    ...resources.map((name) => `${Math.round(100 * allocated[name])}%`),
  ];
  const heads = ['', 'HOSTS', 'TASKS', 'WAITING', ...resources.map((name) => name.toUpperCase())];
  return table([row('before', before), row('after', after)], heads);
}

function closingLine({ source, at, settledAfterMs }: Prediction): string {
  const subject = {
    live: 'the cluster',
    backup: `the backup of ${at && localTime(at)}`,
    files: 'those files',
  }[source];
  const rest = settledAfterMs ? `, which came to rest after ${span(settledAfterMs)}` : '';
  return `This is only a simulation of ${subject}${rest}: nothing was changed.`;
}

export function predictionView(prediction: Prediction, all = false): string[] {
  const { harmless, summary, totals, departures, waiting, fit, fewestHosts, updates } = prediction;
  const most = all ? Infinity : MAX_ROWS;
  const list = listing(most);
  const preempted = departures.filter(({ cause }) => cause === 'preemption');
  const moved = departures.filter(({ cause }) => cause !== 'preemption');
  const answers = [
    ...(fit ? fitView(fit) : []),
    ...(fewestHosts ? fewestView(fewestHosts, most) : []),
  ];
  const isQuiet = harmless && departures.length + totals.started === 0;
  const verdict = `${harmless ? good('✓') : bad('✗')} ${bold(summary)}`;
  return [
    ...(answers.length === 0 ? [verdict] : isQuiet ? answers : [verdict, '', ...answers]),
    ...section(
      'Refused',
      prediction.refusals.flatMap((text) => item(bad('✗'), text)),
    ),
    ...section('SLAs that break', list(prediction.brokenSlas, breachTable, totals.slasBroken)),
    ...section('Drains', drainsView(prediction, list)),
    ...section(
      'Updates',
      list(updates, (some) =>
        table(some.map(({ job, status, message = '' }) => [job, status, message])),
      ),
    ),
    ...section('Left waiting', [
      ...list(waiting, (some) => some.flatMap((group) => waitingView(group, all))),
      ...unlisted(waiting.reduce((rest, { count }) => rest - count, prediction.after.waiting)),
    ]),
    ...section('Preempted', departureTable(preempted, totals.preempted, list, all)),
    ...section(
      'Leaving a host',
      departureTable(moved, totals.displaced - totals.preempted, list, all),
    ),
    ...section('Started', startTable(prediction, list, all)),
    ...section('Quota afterwards', quotaTable(prediction.quotas)),
    ...section('In service', censusTable(prediction)),
    ...section(
      'Assumed',
      prediction.assumptions.flatMap((text) => item(dim('•'), text)),
    ),
    '',
    dim(closingLine(prediction)),
  ];
}
