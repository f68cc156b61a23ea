import type { Random } from '../../src/model/clock.ts';
import { seededRandom } from '../../src/server/simulator/random.ts';

export class Dice {
  readonly random: Random;

  constructor(seed: number) {
    this.random = seededRandom(seed);
  }

  chance(probability = 0): boolean {
    return probability > 0 && this.random() < probability;
  }

  /** A whole number. Both ends are included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.random() * (most - least + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)]!;
  }
}

/** BOREAL_SEEDS=17 replays one run, and BOREAL_SEEDS=1-500 makes more of them. */
export function seedsToRun(usual: number): number[] {
  const given = process.env.BOREAL_SEEDS || `1-${usual}`;
  const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(given) ?? [];
  const length = Number(last) - Number(first) + 1;
  if (!(length > 0)) throw new Error('BOREAL_SEEDS is a seed (17) or a range of them (1-500)');
  return Array.from({ length }, (_, i) => Number(first) + i);
}
