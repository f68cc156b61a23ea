/**
 * What the agent knows of each task, in a file of JSON lines where a task's last line counts.
 * Lines are not synced: they must outlive the agent, but nothing they describe outlives the machine.
 */
import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { SECOND } from '../../model/clock.ts';
import { Refusal } from '../../model/errors.ts';
import type { Footprint } from '../../model/host.ts';
import type { StatusUpdate } from '../../model/status.ts';
import type { Checkpoint } from '../runtime/checkpoint.ts';
import { parseJson, replaceFile } from './json-files.ts';

const VERSION = 1;
/** The file is written afresh once it has this many lines more than twice what it needs. */
const SPARE_LINES = 10_000;
/**
 * The write after a failed one rewrites the whole file, which is too costly to try for every
 * change.
 */
const REST_AFTER_FAILURE_MS = SECOND;

export interface TaskRecord {
  readonly taskId: string;
  /** The role whose share of the ended tasks it counts against. Absent if it was never started. */
  readonly role?: string;
  /** Present until every process has ended. */
  readonly live?: { readonly footprint: Footprint; readonly checkpoint: Checkpoint };
  /** In order. The latest stays for ever, and the others until they are acknowledged. */
  readonly statuses: readonly StatusUpdate[];
  /** Whether the server has acknowledged them all. */
  readonly settled: boolean;
  /** Its sandbox and logs have been removed. */
  readonly collected?: boolean;
}

type Line = TaskRecord | { readonly forget: string } | { readonly version: number };

export class Journal {
  /** In the order of their last change. */
  readonly records = new Map<string, TaskRecord>();
  readonly #path: string;
  /**
   * Lines in the file. Infinity if the file is missing a change, so that the next write rewrites
   * it.
   */
  #lines = Infinity;
  #failure: { readonly error: unknown; readonly untilMs: number } | undefined;

  constructor(path: string) {
    this.#path = path;
    for (const text of existsSync(path) ? readFileSync(path, 'utf8').split('\n') : []) {
      // A crash can leave part of a line. Nothing was done that relied on it, so it is skipped.
      const line = parseJson(text);
      if (typeof line === 'object' && line !== null) this.#apply(line as Line);
    }
  }

  /** If this throws, the record is still kept, and goes to the file with a later write. */
  put(record: TaskRecord): void {
    this.#write(record);
  }

  forget(taskId: string): void {
    this.#write({ forget: taskId });
  }

  #apply(line: Line): void {
    if ('taskId' in line) {
      this.records.delete(line.taskId);
      this.records.set(line.taskId, line);
    } else if ('forget' in line) this.records.delete(line.forget);
    else if (line.version > VERSION) {
      throw new Refusal('invalid', `${this.#path} is from a newer Boreal; upgrade this agent.`);
    }
  }

  #write(line: Line): void {
    this.#apply(line);
    if (this.#failure && performance.now() < this.#failure.untilMs) throw this.#failure.error;
    try {
      if (++this.#lines <= 2 * this.records.size + SPARE_LINES) {
        appendFileSync(this.#path, `${JSON.stringify(line)}\n`, { mode: 0o600 });
      } else {
        const all = [{ version: VERSION }, ...this.records.values()];
        replaceFile(this.#path, all.map((each) => `${JSON.stringify(each)}\n`).join(''));
        this.#lines = all.length;
      }
    } catch (error) {
      this.#lines = Infinity;
      this.#failure = { error, untilMs: performance.now() + REST_AFTER_FAILURE_MS };
      throw error;
    }
  }
}
