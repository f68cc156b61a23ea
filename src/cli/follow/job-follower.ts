/** Follows the instances of a job side by side, those that are added meanwhile too. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { BorealClient } from '../../client/client.ts';
import { SECOND } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';
import type { InstanceView, TaskView } from '../../protocol/rest.ts';
import { collect } from '../iterate.ts';

const LOOK_EVERY_MS = SECOND;
/** Of a job, the first this many are read. */
export const MAX_INSTANCES_READ = 100;

/** Follows one instance from after the task `last`, and gives the last task that it printed. */
export type Follow = (instance: number, last?: TaskView) => Promise<TaskView | undefined>;

/** Until none is left to follow. An instance that fails is given up, unless `failed` throws. */
export async function followJob(
  client: BorealClient,
  job: string,
  first: readonly number[],
  follow: Follow,
  failed: (instance: number, error: unknown) => void,
): Promise<void> {
  const following = new Map<number, Promise<void>>();
  const printed = new Map<number, TaskView | undefined>();
  /** The task that each instance had when it was last taken up, so that none is tried in a loop. */
  const takenUpAt = new Map<number, string | null>();
  const givenUp = new Set<number>();
  const takeUp = (instance: number): void => {
    const followed = follow(instance, printed.get(instance))
      .then(
        (last) => void printed.set(instance, last),
        (error: unknown) => {
          givenUp.add(instance);
          failed(instance, error);
        },
      )
      .then(() => void following.delete(instance));
    // Its failure is thrown by the loop below, which may be busy just now.
    followed.catch(() => {});
    following.set(instance, followed);
  };

  for (const instance of first) takeUp(instance);
  while (following.size > 0) {
    const rest = sleep(LOOK_EVERY_MS, undefined, { ref: false });
    await Promise.race([Promise.all(following.values()), rest]);
    for (const { instance, task } of await instancesNow(client, job)) {
      const id = task?.id ?? null;
      const known = id === takenUpAt.get(instance) || id === printed.get(instance)?.id;
      if (following.has(instance) || givenUp.has(instance) || known) continue;
      takenUpAt.set(instance, id);
      takeUp(instance);
    }
  }
}

/** Empty if the server is unreachable or the job is gone. The followers report those cases. */
function instancesNow(client: BorealClient, job: string): Promise<InstanceView[]> {
  const listed = client.instances(job, { pageSize: MAX_INSTANCES_READ });
  return collect(listed, MAX_INSTANCES_READ).catch((error: unknown) => {
    if (error instanceof Refusal) return [];
    throw error;
  });
}
