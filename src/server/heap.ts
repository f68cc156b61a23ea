/** How the server divides its heap. Node sizes that by the machine, or by --max-old-space-size. */
import { getHeapStatistics } from 'node:v8';
import { MIB } from '../model/units.ts';

/** Node's young generation, and the server's own code and tables when it is empty. */
const BASE_BYTES = 96 * MIB;
/**
 * For jobs and live tasks. Ended tasks may take a quarter of that on top. The rest is for hosts,
 * logs, requests and garbage.
 */
const PART_FOR_JOBS = 0.6;

export function memoryForJobs(): number {
  const heapBytes = getHeapStatistics().heap_size_limit;
  return Math.floor(PART_FOR_JOBS * Math.max(heapBytes - BASE_BYTES, heapBytes / 4));
}

const ROOMY_HEAP_BYTES = 2048 * MIB;

/** The default length of a log that is kept in memory: `most`, or less in proportion on a small heap. */
export function fittedToHeap(most: number): number {
  return Math.ceil(most * Math.min(1, getHeapStatistics().heap_size_limit / ROOMY_HEAP_BYTES));
}
