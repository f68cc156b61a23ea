/** Follows the ids and versions that have become durable, across every delete and crash. */
import assert from 'node:assert/strict';
import type { Cluster } from '../../src/scheduler/cluster.ts';

/** Returns what to call for each new server. */
export function watchIds(blame: (error: unknown) => void): (state: Cluster) => void {
  const highest = new Map<string, number>();
  function givenOut(name: string, number: number): void {
    try {
      assert(number > (highest.get(name) ?? 0), `${name}: ${number} is given out twice`);
    } catch (error) {
      blame(error);
    }
    highest.set(name, number);
  }

  return ({ tables }) => {
    for (const name of ['tasks', 'updates', 'runs'] as const) {
      tables[name].watch('durable', (before: unknown, after?: { key: number }) => {
        if (after && !before) givenOut(name, after.key);
      });
    }
    tables.jobs.watch('durable', (before, after) => {
      if (after && after.version !== before?.version) givenOut(after.name, after.version);
    });
  };
}
