import { test } from 'vitest';
import { seedsToRun } from './random.ts';
import { runSeed } from './run.ts';

const seeds = seedsToRun(35);
// Each of these has found a fault that the first few miss.
if (!process.env.BOREAL_SEEDS) seeds.push(265, 673, 1094, 1325);

test.each(seeds)('seed %i is safe at every step, and comes to rest', runSeed);
