/** Finds every process that one command gave rise to, where there is no cgroup to list them. */
import { setTimeout } from 'node:timers/promises';
import { listProcesses, type MarkedProcess, type ProcessId } from './processes.ts';
import { untilItWorks } from './waiting.ts';

/** Every process of the machine, under each key by which a tree may claim it. */
type Census = ReadonlyMap<string, readonly MarkedProcess[]>;

export class ProcessTree {
  readonly #root: ProcessId;
  readonly #mark: string;
  #ownsSession: boolean;
  #members: readonly ProcessId[];

  /**
   * `root` leads a session. If it ended while nobody watched, its number may since have gone to a
   * stranger's session, so that session counts only once a member is found in it by other means.
   */
  constructor(root: ProcessId, mark: string, watched: boolean) {
    this.#root = root;
    this.#mark = mark;
    this.#ownsSession = watched;
    this.#members = [root];
  }

  /** Without the root, and without its `helpers` and their descendants. */
  async members(helpers: readonly number[]): Promise<MarkedProcess[]> {
    const census = await takeCensus();
    const members = this.#membersIn(census);
    this.#members = members;
    const spared = new Set(helpers);
    for (const helper of spared) {
      for (const { pid } of census.get(`parent ${helper}`) ?? []) spared.add(pid);
    }
    return members.filter(({ pid }) => pid !== this.#root.pid && !spared.has(pid));
  }

  #membersIn(census: Census): MarkedProcess[] {
    const under = (key: string): readonly MarkedProcess[] => census.get(key) ?? [];
    const members = new Set([
      ...under(`mark ${this.#mark}`),
      ...this.#members.flatMap(({ pid, started }) =>
        under(`pid ${pid}`).filter((process) => process.started === started),
      ),
    ]);
    const { pid: session, started } = this.#root;
    const numberWasReused = under(`pid ${session}`).some((leader) => leader.started !== started);
    if (numberWasReused) this.#ownsSession = false;
    else if ([...members].some((member) => member.session === session)) this.#ownsSession = true;
    if (this.#ownsSession) for (const process of under(`session ${session}`)) members.add(process);
    // A Set's loop also visits what is added during it.
    for (const { pid } of members) {
      for (const kin of [...under(`parent ${pid}`), ...under(`session ${pid}`)]) members.add(kin);
    }
    return [...members];
  }
}

let nextCensus: Promise<Census> | undefined;
let rested: Promise<unknown> = Promise.resolve();

/**
 * A list of all processes, taken after this call. Concurrent callers share one, and each is
 * followed by a pause as long as it took, so stopping a thousand tasks costs only a few.
 */
function takeCensus(): Promise<Census> {
  if (nextCensus) return nextCensus;
  let beganMs = 0;
  nextCensus = rested.then(async () => {
    nextCensus = undefined;
    beganMs = performance.now();
    return indexed(await untilItWorks(listProcesses));
  });
  rested = nextCensus.then(() => setTimeout(performance.now() - beganMs));
  return nextCensus;
}

function indexed(processes: readonly MarkedProcess[]): Census {
  const census = new Map<string, MarkedProcess[]>();
  for (const process of processes) {
    const { pid, parent, session, mark } = process;
    for (const key of [`pid ${pid}`, `parent ${parent}`, `session ${session}`, `mark ${mark}`]) {
      const known = census.get(key);
      if (known) known.push(process);
      else census.set(key, [process]);
    }
  }
  return census;
}
