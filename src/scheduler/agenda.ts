import { ensure } from '../model/maps.ts';
import { SortedSet } from '../model/sorted-set.ts';
import type { WaitKind } from '../protocol/rest.ts';
import { NEVER, NOW } from './work-loop.ts';

/** When to look at an item again, if nobody marks it first. */
export interface Rest {
  readonly untilMs?: number;
  /** It joins this line. Those in a line wait for the same thing, so only the first need ask. */
  readonly line?: string;
}

interface Alarm {
  readonly key: number;
  readonly atMs: number;
}

/**
 * Which rows need a look, so that work follows changes and nothing polls. It is only a memory
 * aid: a look works from the tables, and a new server marks everything.
 */
export class Agenda {
  readonly #marked = new Set<number>();
  readonly #alarms = new SortedSet<Alarm>((a, b) => a.atMs - b.atMs || a.key - b.key);
  readonly #resting = new Map<number, Rest>();
  readonly #lines = new Map<string, Set<number>>();

  mark(key: number): void {
    this.#marked.add(key);
  }

  /** Marks the first in a line. If that one moves on, the next is marked, and so on. */
  call(line: string): void {
    const [first] = this.#lines.get(line) ?? [];
    if (first !== undefined) this.mark(first);
  }

  /** Takes up to `limit` items whose time has come. Tell `rest` what became of each. */
  take(nowMs: number, limit: number): number[] {
    for (let alarm = this.#alarms.first(); alarm && alarm.atMs <= nowMs; ) {
      this.#alarms.delete(alarm);
      this.mark(alarm.key);
      alarm = this.#alarms.first();
    }
    const keys: number[] = [];
    for (const key of this.#marked) {
      this.#marked.delete(key);
      if (keys.push(key) === limit) break;
    }
    return keys;
  }

  /** With no `rest` the item is forgotten until it is marked. */
  rest(key: number, rest: Rest | undefined): void {
    const { untilMs, line } = this.#resting.get(key) ?? {};
    if (untilMs !== undefined) this.#alarms.delete({ key, atMs: untilMs });
    if (line !== undefined && line !== rest?.line) {
      const others = this.#lines.get(line)!;
      others.delete(key);
      if (others.size === 0) this.#lines.delete(line);
      this.call(line);
    }
    if (!rest) return void this.#resting.delete(key);
    this.#resting.set(key, { untilMs: rest.untilMs, line: rest.line });
    if (rest.untilMs !== undefined) this.#alarms.add({ key, atMs: rest.untilMs });
    if (rest.line !== undefined) ensure(this.#lines, rest.line, () => new Set()).add(key);
  }

  get nextMs(): number {
    return this.#marked.size > 0 ? NOW : (this.#alarms.first()?.atMs ?? NEVER);
  }
}

/** Why an update or a drain cannot go on with an instance yet. People read the very same value. */
export interface Wait extends Rest {
  readonly kind: WaitKind;
  readonly detail: string;
  /** Sets going what is waited for. Only the scheduler calls it, never a reader. */
  readonly ask?: () => void;
}
