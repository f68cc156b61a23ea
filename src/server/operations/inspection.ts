/** What only a task's host knows: its files, its processes, and what it uses. */
import type { Duplex } from 'node:stream';
import type { z } from 'zod';
import { SECOND } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';
import { mapPaced, pause } from '../../model/pacer.ts';
import { isOnHost } from '../../model/status.ts';
import {
  jsonLines,
  type Listing,
  type ListingQuery,
  listing,
  type ProcessList,
  processList,
  type TaskUsage,
  type UsageList,
  usageList,
} from '../../protocol/inspection.ts';
import { tenantOf } from './access/caller.ts';
import { type Context, read } from './context.ts';
import { reachTask } from './tasks.ts';

const USAGE_DEADLINE_MS = SECOND;
const LISTING_DEADLINE_MS = 30 * SECOND;
const MAX_HOSTS_ASKED = 100;

export async function answerIn<S extends z.ZodType>(
  stream: Duplex,
  schema: S,
  deadline: AbortSignal,
): Promise<z.output<S>> {
  deadline.addEventListener('abort', () => stream.destroy());
  try {
    for await (const answer of jsonLines(stream, schema)) return answer;
  } catch {
    // A truncated or garbled answer counts as none.
  }
  throw new Refusal('unavailable', "The task's host did not answer; try again.");
}

export async function listFiles(
  context: Context,
  taskId: string,
  query: ListingQuery,
): Promise<Listing> {
  const stream = await reachTask(context, { kind: 'listing', taskId, ...query });
  return answerIn(stream, listing, AbortSignal.timeout(LISTING_DEADLINE_MS));
}

export async function listProcesses(context: Context, taskId: string): Promise<ProcessList> {
  const stream = await reachTask(context, { kind: 'processes', taskId });
  return answerIn(stream, processList, AbortSignal.timeout(LISTING_DEADLINE_MS));
}

/** Asks each host once, all at the same time, and gives what has come by the deadline. */
export async function usageOfTasks(context: Context, ids: readonly string[]): Promise<UsageList> {
  const { cluster, access } = context;
  const tenant = tenantOf(context.caller);
  const byHost = new Map<string, string[]>();
  await read(cluster, () => {
    for (const id of new Set(ids)) {
      const task = cluster.indexes.task(id);
      if (!task?.host || !isOnHost(task.status)) continue;
      byHost.set(task.host, [...(byHost.get(task.host) ?? []), id]);
    }
  });
  const ask = async ([host, taskIds]: [string, string[]]): Promise<TaskUsage[]> => {
    const deadline = AbortSignal.timeout(USAGE_DEADLINE_MS);
    const stream = await access.open(host, { kind: 'usage', taskIds, tenant }, deadline);
    const { usage } = await answerIn(stream, usageList, deadline);
    return usage.filter(({ task }) => taskIds.includes(task));
  };
  const asked = [...byHost].slice(0, MAX_HOSTS_ASKED);
  await pause(cluster.clock);
  const answers = await mapPaced(cluster.clock, asked, (each) => ask(each).catch(() => []));
  return { usage: (await Promise.all(answers)).flat() };
}
