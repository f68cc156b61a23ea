/** Whose turn it is to preempt. It is the order of placement, as if the room promised so far were in use. */
import { tally } from '../../model/maps.ts';
import { NO_RESOURCES, plus } from '../../model/resources.ts';
import type { Config } from '../../model/task.ts';
import type { Cluster } from '../cluster.ts';
import { FairQueue } from '../queue/fair-queue.ts';
import { type Request, waitingTasks } from '../queue/request.ts';
import type { HostEntry } from '../state/host-entry.ts';

/** A request in a search. */
export interface Contender {
  readonly request: Request;
  /** Its tasks that have waited out the delay and have no room held for them. */
  readonly candidates: number;
  /** The key of the oldest of them. */
  readonly oldest: number;
  readonly hosts: readonly HostEntry[];
}

/** The request's tasks that are within quota, and PENDING since `latestMs` or before, get a turn each. */
export function contenderFor(
  cluster: Cluster,
  request: Request,
  hosts: readonly HostEntry[],
  latestMs: number,
): Contender {
  // One more turn than there are hosts shows that they have run out.
  const { unserved } = waitingTasks(cluster, request, hosts.length + 1);
  const covered = unserved.slice(0, cluster.quotaUse.coveredOf(request.config));
  const candidates = covered.filter((task) => task.event.atMs <= latestMs);
  return { request, candidates: candidates.length, oldest: candidates[0]?.key ?? 0, hosts };
}

export class TurnOrder {
  readonly #cluster: Cluster;
  readonly #ready: FairQueue;
  /** By the copy of its request that is in `ready`. */
  readonly #contenders = new Map<Request, { readonly contender: Contender; left: number }>();
  /** How many tasks of each configuration have room on its way. */
  readonly #promised = new Map<Config, number>();
  #lastOrder: number;

  constructor(cluster: Cluster, contenders: readonly Contender[]) {
    const { ledger, tables } = cluster;
    this.#cluster = cluster;
    this.#ready = new FairQueue(ledger);
    this.#lastOrder = tables.tasks.nextKey;
    for (const { kind, config } of tables.holds.all()) {
      if (kind === 'preemption') tally(this.#promised, config);
    }
    for (const contender of contenders) {
      const request = { ...contender.request, order: contender.oldest };
      this.#contenders.set(request, { contender, left: contender.candidates });
      this.#ready.add(request);
    }
  }

  get isOver(): boolean {
    return this.#contenders.size === 0;
  }

  /** Call when a turn has found room. A contender whose turn finds none gets no more. */
  promise({ request }: Contender, tasks = 1): void {
    tally(this.#promised, request.config, tasks);
  }

  /** If it is a gang's turn, takes the gang out of the order. It has only the one. */
  takeGang(): Contender | undefined {
    const request = this.#next()?.request;
    if (!request?.config.spec.gang) return undefined;
    const { contender } = this.#contenders.get(request)!;
    this.#ready.delete(request);
    this.#contenders.delete(request);
    return contender;
  }

  /** One turn for each task, until it is a gang's turn. */
  *untilGang(): Generator<Contender, void> {
    const { preemptionBatchSize } = this.#cluster.settings;
    for (let next = this.#next(); next && !next.request.config.spec.gang; next = this.#next()) {
      const { request } = next;
      const turns = this.#contenders.get(request)!;
      const promised = (): number | undefined => this.#promised.get(request.config);
      this.#ready.delete(request);
      for (let i = Math.min(next.tasks, preemptionBatchSize); i > 0 && turns.left > 0; i--) {
        const before = promised();
        yield turns.contender;
        turns.left = promised() === before ? 0 : turns.left - 1;
      }
      request.order = ++this.#lastOrder;
      if (turns.left > 0) this.#ready.add(request);
      else this.#contenders.delete(request);
    }
  }

  #next(): ReturnType<FairQueue['next']> {
    const { ledger, tables } = this.#cluster;
    const count = (times: 1 | -1): void => {
      for (const [config, tasks] of this.#promised) {
        if (!tables.configs.get(config.key)) continue;
        const resources = plus(NO_RESOURCES, config.spec.resources, tasks);
        ledger.shares.add(ledger.demandOf(config), resources, times);
      }
    };
    count(1);
    const next = this.#ready.next();
    count(-1);
    return next;
  }
}
