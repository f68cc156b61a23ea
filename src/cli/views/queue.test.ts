import { expect, test } from 'vitest';
import type { QueueEntry } from '../../protocol/queue.ts';
import { queueNews } from '../follow/queue-news.ts';
import { placeView, queueView } from './queue.ts';

const NOON = new Date(2030, 0, 1, 12).getTime();
const at = (minutes: number) => new Date(NOON + minutes * 60_000).toISOString();

const TRAIN: QueueEntry = {
  job: 'ml/devel/train',
  role: 'ml',
  tier: 'preemptible',
  borrows: false,
  position: 1,
  waiting: 4,
  gang: true,
  resources: { cpu: 32, ram: '256GiB', disk: '1GiB', gpu: 8 },
  since: at(-5),
  expectedStart: at(125),
  expectedEnd: null,
  startsBy: at(779.5),
  behind: [],
  heldBy: [{ job: 'cv/devel/fit', tasks: 2, until: at(125) }],
  holds: ['a', 'b'],
  holdCount: 4,
  reason: 'Room is held for it.',
};
const UNKNOWN = { ...TRAIN, expectedStart: null, startsBy: null, holds: [], holdCount: 0 };

test('the table says when each job starts, or that this is unknown', () => {
  const later = { ...UNKNOWN, job: 'ml/devel/eval', position: 2, gang: false, heldBy: [] };
  const lines = queueView({ queue: [TRAIN, { ...later, behind: [TRAIN.job] }], total: 3 }, NOON);
  expect(lines.slice(0, -1).map((line) => line.replace(/ {2,}/g, ' | '))).toEqual([
    '# | JOB | TASKS | EACH | WAITED | EXPECTED | STARTS BY | HOLDS | WAITS FOR',
    '1 | ml/devel/train | gang of 4 | 8 gpu, 32 cpu, 256GiB | 5m | in 2h 5m | 2030-01-02 01:00 | 4 hosts | cv/devel/fit',
    '2 | ml/devel/eval | 4 | 8 gpu, 32 cpu, 256GiB | 5m | unknown | ml/devel/train',
    '… and 1 more job; --limit shows more',
  ]);
});

test('the table names the job ahead before a running one, and says who borrows', () => {
  const last = { ...UNKNOWN, tier: 'preferred', borrows: true, behind: ['ml/devel/ahead'] };
  expect(queueView({ queue: [last], total: 1 }, NOON)[1]).toMatch(
    / borrowing .* ml\/devel\/ahead$/,
  );
});

test('why gives the place, the times, and who has the room', () => {
  expect(placeView(TRAIN, NOON)).toEqual([
    'Position        1, the next',
    'Expected start  14:05, in 2h 5m',
    'Starts by       2030-01-02 01:00, in 13h, unless a higher tier comes or a host is lost',
    'Room in use by  cv/devel/fit (2 tasks, expected to end in 2h 5m)',
    'Room held on    a, b and 2 more',
  ]);
  expect(placeView(UNKNOWN, NOON)).toContain('Expected start  unknown');
});

test('a follower speaks once, and again only when the start has moved much', () => {
  const newsOf = queueNews();
  const says = (changes: Partial<QueueEntry>) => newsOf({ ...UNKNOWN, ...changes }, NOON).join();
  expect(says({})).toMatch(/number 1 in the queue, for the room of cv\/devel\/fit.*unknown/);
  expect(says({ position: 2 })).toBe('');
  expect(says({ expectedStart: at(60) })).toContain('in 1h.');
  expect(says({ expectedStart: at(70) })).toBe('');
  expect(says({ expectedStart: at(90) })).toContain('in 1h 30m');
  expect(says({ expectedStart: at(90), startsBy: at(120) })).toContain('Starts by 14:00');
  expect(says({ expectedStart: at(90), startsBy: at(110) })).toBe('');
  expect(says({ expectedStart: at(90), startsBy: at(180) })).toContain('Starts by 15:00');
});
