/** A restore in stages: a backup is loaded beside the live state, trimmed, and then put in its place. */
import { Refusal } from '../../model/errors.ts';
import { assign } from '../../model/intent.ts';
import { ensure } from '../../model/maps.ts';
import { rangesOf } from '../../model/ranges.ts';
import type { Task } from '../../model/task.ts';
import { releaseOrphans } from '../../scheduler/index.ts';
import { activeUpdateOf, Indexes, type JobEntry } from '../../store/indexes.ts';
import type { Tables } from '../../store/tables.ts';
import { authorize } from './access/caller.ts';
import { type Context, permit } from './context.ts';

export interface Restorer {
  /** Reads all of a backup, so a damaged one is refused here. */
  load(name: string): Promise<Tables>;
  /** Ends this server's term, and restores the backup as these tables have it. */
  restore(name: string, tables: Tables): Promise<void>;
}

export interface Staged {
  readonly name: string;
  readonly tables: Tables;
  readonly indexes: Indexes;
}

export class Recovery {
  readonly #restorer: Restorer;
  #staged: Staged | 'loading' | undefined;

  constructor(restorer: Restorer) {
    this.#restorer = restorer;
  }

  async stage({ caller }: Context, name: string): Promise<void> {
    authorize(caller, 'admin');
    if (this.#staged)
      throw new Refusal('conflict', 'Another backup is already staged; unload it first.');
    this.#staged = 'loading';
    try {
      const tables = await this.#restorer.load(name);
      this.#staged = { name, tables, indexes: new Indexes(tables) };
    } catch (error) {
      this.#staged = undefined;
      throw error;
    }
  }

  staged({ caller }: Context): Staged {
    authorize(caller, 'admin');
    if (typeof this.#staged === 'object') return this.#staged;
    throw new Refusal('conflict', 'No backup loaded; stage one first.');
  }

  /** Also stops the instance of a task that had not ended, or it would get another. */
  drop(context: Context, tasks: readonly Task[]): void {
    const { tables, indexes } = this.staged(context);
    const stopped = new Map<JobEntry, number[]>();
    for (const task of tasks.filter((each) => tables.tasks.get(each.key) === each)) {
      const entry = indexes.entryOf(task.config);
      if (entry.current[task.instance] === task) {
        ensure(stopped, entry, () => []).push(task.instance);
      }
    }
    const updating = [...stopped.keys()].find(activeUpdateOf)?.job;
    if (updating) {
      throw new Refusal(
        'conflict',
        `In the backup, ${updating.name} is being updated; kill its tasks after the restore.`,
      );
    }
    for (const { key } of tasks) tables.tasks.delete(key);
    releaseOrphans(tables);
    for (const [{ job }, instances] of stopped) {
      tables.jobs.put({ ...job!, intent: assign(job!.intent, rangesOf(instances), undefined) });
    }
  }

  unload({ caller }: Context): void {
    authorize(caller, 'admin');
    if (this.#staged !== 'loading') this.#staged = undefined;
  }

  async commit(context: Context): Promise<void> {
    await permit(context, { action: 'backup.restore', target: this.staged(context).name });
    const { name, tables } = this.staged(context);
    this.#staged = undefined;
    await this.#restorer.restore(name, tables);
  }
}
