/** The queue as a table, and one job's place in it. */
import { DAY, HOUR, MINUTE, SECOND } from '../../model/clock.ts';
import type { QueueEntry, QueueView } from '../../protocol/queue.ts';
import { rounded } from './amounts.ts';
import { dim, table } from './style.ts';
import { command, localTime, number, plural, someOf } from './words.ts';

const UNITS = [
  ['d', DAY],
  ['h', HOUR],
  ['m', MINUTE],
  ['s', SECOND],
] as const;

/** In two units at most, as in `2h 5m`. From ten minutes on, seconds would be false precision. */
function length(ms: number): string {
  const step = ms < 10 * MINUTE ? SECOND : ms < DAY ? MINUTE : HOUR;
  let left = Math.max(0, Math.round(ms / step)) * step;
  const parts = UNITS.flatMap(([unit, size]) => {
    const count = Math.floor(left / size);
    left %= size;
    return count > 0 ? `${count}${unit}` : [];
  });
  return parts.join(' ') || '0s';
}

function within(time: string, nowMs: number): string {
  const ms = Date.parse(time) - nowMs;
  return ms < SECOND ? 'now' : `in ${length(ms)}`;
}

/** In local time, with the date unless that is today. It rounds up, so that a promise stays true. */
function minuteOf(time: string, nowMs: number): string {
  const parts = (ms: number): string[] => localTime(new Date(ms).toISOString()).split(' ');
  const [date, clock = ''] = parts(Math.ceil(Date.parse(time) / MINUTE) * MINUTE);
  return `${date === parts(nowMs)[0] ? '' : `${date} `}${clock.slice(0, 5)}`;
}

function sizeOf({ resources: { cpu, ram, gpu } }: QueueEntry): string {
  return [...(gpu > 0 ? [`${gpu} gpu`] : []), `${cpu} cpu`, rounded(ram)].join(', ');
}

const tierOf = ({ tier, borrows }: QueueEntry): string => (borrows ? 'borrowing' : tier);

/** Until room is held for it, the jobs ahead get what comes free. */
function waitsFor({ heldBy, behind, holdCount }: QueueEntry): string {
  const jobs = holdCount === 0 && behind.length > 0 ? behind : heldBy.map(({ job }) => job);
  return jobs.length > 1 ? `${jobs[0]}, …` : (jobs[0] ?? '');
}

export function queueView({ queue, total }: QueueView, nowMs = Date.now()): string[] {
  const hasTiers = queue.some(({ tier, borrows }) => borrows || tier !== queue[0]?.tier);
  const rows = queue.map((entry) => [
    number(entry.position),
    entry.job,
    hasTiers ? tierOf(entry) : '',
    `${entry.gang ? 'gang of ' : ''}${number(entry.waiting)}`,
    sizeOf(entry),
    length(nowMs - Date.parse(entry.since)),
    entry.expectedStart ? within(entry.expectedStart, nowMs) : dim('unknown'),
    entry.startsBy ? minuteOf(entry.startsBy, nowMs) : '',
    entry.holdCount > 0 ? plural(entry.holdCount, 'host') : '',
    // The first clause keeps the table narrow.
    waitsFor(entry) || dim(entry.reason.split(/[:,]/, 1)[0]!),
  ]);
  const heads = '#,JOB,TIER,TASKS,EACH,WAITED,EXPECTED,STARTS BY,HOLDS,WAITS FOR'.split(',');
  const rest = total - queue.length;
  return [
    ...table(rows, heads),
    ...(rest > 0 ? [dim(`… and ${plural(rest, 'more job')}; --limit shows more`)] : []),
    dim(`For the reasons, and what would help: ${command('why JOB')}`),
  ];
}

function holders({ heldBy }: QueueEntry, nowMs: number): string[] {
  return heldBy.map(({ job, tasks, until }) => {
    const end = until ? `expected to end ${within(until, nowMs)}` : 'no end known';
    return `${job} (${plural(tasks, 'task')}, ${end})`;
  });
}

function heldHosts({ holds, holdCount }: QueueEntry): string {
  const rest = holdCount - holds.length;
  return someOf(rest > 0 ? [...holds, `${number(rest)} more`] : holds, 'and', Infinity);
}

/** For `why`. */
export function placeView(entry: QueueEntry, nowMs = Date.now()): string[] {
  const { position, expectedStart, startsBy, behind, holdCount } = entry;
  const when = (time: string): string => `${minuteOf(time, nowMs)}, ${within(time, nowMs)}`;
  const facts: [name: string, lines: string[]][] = [
    ['Position', [position === 1 ? '1, the next' : number(position)]],
    ['Expected start', [expectedStart ? when(expectedStart) : 'unknown']],
    [
      'Starts by',
      startsBy ? [`${when(startsBy)}, unless a higher tier comes or a host is lost`] : [],
    ],
    ['Behind', behind],
    ['Room in use by', holders(entry, nowMs)],
    ['Room held on', holdCount > 0 ? [heldHosts(entry)] : []],
  ];
  return table(
    facts.flatMap(([name, lines]) => lines.map((line, i) => [i ? '' : dim(name), line])),
  );
}

/** For a command that follows the job. */
export function placeLine(entry: QueueEntry, nowMs = Date.now()): string {
  const { job, position, expectedStart, startsBy, behind, heldBy } = entry;
  const holding = heldBy.map((holder) => holder.job);
  const place = [
    `number ${number(position)} in the queue`,
    ...(behind.length > 0 ? [`behind ${someOf(behind, 'and', 2)}`] : []),
    ...(holding.length > 0 ? [`for the room of ${someOf(holding, 'and', 2)}`] : []),
  ];
  const expected = expectedStart ? within(expectedStart, nowMs) : 'unknown';
  const promise = startsBy ? ` Starts by ${minuteOf(startsBy, nowMs)}.` : '';
  return `${job}: ${place.join(', ')}. Expected start: ${expected}.${promise}`;
}
