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

function departureTable(departures: readonly Departure[]): string[] {
  const rows = departures.map((each) => [
    nameOf(each),
    each.from,
    each.to ?? (each.outcome === 'stops' ? dim('stops') : bad('nowhere')),
    each.downMs === undefined ? '' : each.downMs === 0 ? 'no' : span(each.downMs),
    each.preemptedBy ?? each.cause,
  ]);
  const isPreemption = departures[0]?.cause === 'preemption';
  return table(rows, ['INSTANCE', 'FROM', 'TO', 'DOWN', isPreemption ? 'FOR' : 'CAUSE']);
}

function startTable({ starts, totals }: Prediction, list: Listing, all: boolean): string[] {
  const byJob = new Map<string, string[]>();
  for (const { job, host } of starts) ensure(byJob, job, () => []).push(host);
  const row = ([job, hosts]: [string, string[]]): string[] => [
    job,
    number(hosts.length),
    someOf([...new Set(hosts)], 'and', all ? Infinity : undefined),
  ];
  return [
    ...list([...byJob], (some) => table(some.map(row), ['JOB', 'TASKS', 'ON'])),
    ...unlisted(totals.started - starts.length),
  ];
}

function waitingView(group: Waiting, all: boolean): string[] {
  const { job, instances, count, already, serving, reason, obstacles, suggestions } = group;
  const remarks = [
    plural(count, 'task'),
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

function fitView({ job, each, count, isAtLeast, hosts, withinQuota, obstacles }: Fit): string[] {
  const size = `${each.cpu} cpu, ${each.ram} ram, ${each.disk} disk${each.gpu ? `, ${each.gpu} gpu` : ''}`;
  const many = count === 0 ? 'No' : `${isAtLeast ? 'At least ' : ''}${number(count)}`;
  const where = count > 0 ? `, on ${plural(hosts, 'host')}` : '';
  return [
    `${bold(`${many} more of ${job} ${count === 1 ? 'fits' : 'fit'}`)} without preempting${where}.`,
    ...indent([
      `Each takes ${size}.`,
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
    ...section('Preempted', list(preempted, departureTable, totals.preempted)),
    ...section('Leaving a host', list(moved, departureTable, totals.displaced - totals.preempted)),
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
