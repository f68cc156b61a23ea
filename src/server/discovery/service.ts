import { sameJson } from '../../model/equal.ts';
import { ensure } from '../../model/maps.ts';
import { Ring } from '../../model/ring.ts';
import type { Task } from '../../model/task.ts';
import { ChangeSignal } from '../operations/readers.ts';

/** A watcher that is further behind than this gets the whole list again. */
export const CHANGES_KEPT = 2000;

/** The healthy tasks of one job. Adding one, removing one and picking one all take constant time. */
export class Service {
  readonly changeSignal = new ChangeSignal();
  /** The tasks that last came or went. */
  readonly changes = new Ring<Task>(CHANGES_KEPT);
  /** Goes up when `changes` cannot say what happened. */
  generation = 0;
  readonly #tasks: Task[] = [];
  /** By task key: its place in `#tasks`. */
  readonly #places = new Map<number, number>();
  readonly #byInstance = new Map<number, Task[]>();

  /** In no order. It changes with the next commit. */
  get tasks(): readonly Task[] {
    return this.#tasks;
  }

  tasksOf(instance: number): readonly Task[] {
    return this.#byInstance.get(instance) ?? [];
  }

  has(task: Task): boolean {
    return this.#places.has(task.key);
  }

  /** Repeating it changes nothing. */
  set(task: Task, listed: boolean): void {
    if (listed && this.has(task)) return this.#refresh(task);
    if (!listed && !this.has(task)) return;
    if (listed) this.#add(task);
    else this.#remove(task);
    this.changes.push(task);
    this.changeSignal.notify();
  }

  /** Makes its watchers read the whole list again. */
  renew(): void {
    this.generation++;
    this.changeSignal.notify();
  }

  /** Of what a listing shows, only `announce` can change while a task runs. */
  #refresh(task: Task): void {
    const known = this.#tasks[this.#places.get(task.key)!]!;
    if (known.config === task.config) return;
    this.#remove(known);
    this.#add(task);
    if (!sameJson(known.config.spec.announce, task.config.spec.announce)) this.renew();
  }

  #add(task: Task): void {
    this.#places.set(task.key, this.#tasks.push(task) - 1);
    ensure(this.#byInstance, task.instance, () => []).push(task);
  }

  #remove({ key, instance }: Task): void {
    const place = this.#places.get(key)!;
    const last = this.#tasks.pop()!;
    if (last.key !== key) {
      this.#tasks[place] = last;
      this.#places.set(last.key, place);
    }
    this.#places.delete(key);
    const others = this.tasksOf(instance).filter((task) => task.key !== key);
    if (others.length > 0) this.#byInstance.set(instance, others);
    else this.#byInstance.delete(instance);
  }
}
