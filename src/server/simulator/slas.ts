/** Notes each time that a job has fewer instances up than its SLA needs. */
import { ensure } from '../../model/maps.ts';
import type { Breach } from '../../protocol/simulation.ts';
import type { HostEntry } from '../../scheduler/state/host-entry.ts';
import type { World } from './world.ts';

interface Shortage {
  required: number;
  lowest: number;
  /** Of the shortages that are over. */
  forMs: number;
  /** While it lasts. */
  sinceMs: number | undefined;
}

export class SlaWatch {
  readonly #world: World;
  /** A job that was already below its SLA is compared with what it had up at the start. */
  readonly #upBefore = new Map<string, number>();
  /** By job: the keys of tasks on dead hosts, which count as up until the host timeout. */
  readonly #dead = new Map<string, number[]>();
  readonly #shortages = new Map<string, Shortage>();
  readonly #stale = new Set<string>();
  readonly #alarmsMs = new Map<string, number>();

  constructor(world: World) {
    const { tables, availability, clock } = (this.#world = world).cluster;
    for (const job of tables.jobs.all()) {
      if (job.policy.sla && !job.policy.sla.coordinator)
        this.#upBefore.set(job.name, availability.headcountOf(job, clock.now()).up);
    }
    tables.tasks.watch('applied', (before, after) => {
      const { job } = (after ?? before)!.config;
      if (this.#upBefore.has(job)) this.#stale.add(job);
    });
  }

  died(hosts: Iterable<HostEntry>): void {
    for (const entry of hosts) {
      for (const { key, config } of this.#world.cluster.ledger.tasksOn(entry)) {
        if (!this.#upBefore.has(config.job)) continue;
        ensure(this.#dead, config.job, () => []).push(key);
        this.#stale.add(config.job);
      }
    }
    this.look();
  }

  /** Call after every step. */
  readonly look = (): void => {
    if (this.#stale.size === 0) return;
    for (const name of this.#stale) this.#judge(name);
    this.#stale.clear();
  };

  /** Those that stay short come first. */
  breaches(): Breach[] {
    return [...this.#shortages]
      .map(([job, { required, lowest, forMs, sinceMs }]) => ({
        job,
        required,
        lowest,
        forMs: sinceMs === undefined ? forMs : null,
      }))
      .sort((a, b) => Number(b.forMs === null) - Number(a.forMs === null) || b.forMs! - a.forMs!);
  }

  #judge(name: string): void {
    const { cluster, time } = this.#world;
    const { indexes, tables, availability } = cluster;
    const { nowMs } = time;
    const job = indexes.job(name);
    const {
      up: counted = 0,
      required = 0,
      nextUpMs,
    } = job ? availability.headcountOf(job, nowMs) : {};
    const dead = (this.#dead.get(name) ?? []).filter((key) => {
      const task = tables.tasks.get(key);
      return task?.status === 'RUNNING' && availability.matters(task, nowMs);
    });
    const up = counted - dead.length;
    const known = this.#shortages.get(name);
    if (job?.policy.sla && up < Math.min(required, this.#upBefore.get(name)!)) {
      const shortage = known ?? { required, lowest: up, forMs: 0, sinceMs: undefined };
      this.#shortages.set(name, shortage);
      shortage.lowest = Math.min(shortage.lowest, up);
      shortage.sinceMs ??= nowMs;
      if (nextUpMs !== undefined) this.#lookAgain(name, nextUpMs);
    } else if (known?.sinceMs !== undefined) {
      known.forMs += nowMs - known.sinceMs;
      known.sinceMs = undefined;
    }
  }

  /** A task comes to count as up by age alone, which changes no row, so this sets a timer. */
  #lookAgain(name: string, atMs: number): void {
    const { time } = this.#world;
    if (this.#alarmsMs.get(name) === atMs) return;
    this.#alarmsMs.set(name, atMs);
    time.timer(atMs - time.nowMs, () => this.#stale.add(name));
  }
}
