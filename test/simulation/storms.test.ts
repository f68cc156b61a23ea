/** BOREAL_SEEDS=17 replays one run, and BOREAL_SEEDS=1-500 makes more of them. */
import { test } from 'vitest';
import { runSeed } from './run.ts';

const given = process.env.BOREAL_SEEDS || '1-35';
const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(given) ?? [];
const seeds = Array.from({ length: Number(last) - Number(first) + 1 }, (_, i) => Number(first) + i);
if (seeds.length === 0) throw new Error('BOREAL_SEEDS is a seed (17) or a range of them (1-500)');
// Each of these has found a fault that the first few miss.
if (!process.env.BOREAL_SEEDS) seeds.push(673, 1094, 1325);

test.each(seeds)('seed %i is safe at every step, and comes to rest', runSeed);
