import { ensure } from '../../model/maps.ts';
import { SortedSet } from '../../model/sorted-set.ts';
import type { HostEntry } from './host-entry.ts';

/**
 * What has changed in a way that could lift a veto, and when. Whoever finds no host notes `version`,
 * and later tries only what has changed since.
 */
export class Changes {
  version = 0;
  readonly #hosts = new SortedSet<HostEntry>((a, b) => a.changedAt - b.changedAt);
  readonly #jobs = new Map<string, number>();
  /** Requests that were blocked together ask the same question. */
  readonly #answers = new Map<number, readonly HostEntry[]>();

  hostChanged(entry: HostEntry | undefined): void {
    if (!entry) return;
    this.forgetHost(entry);
    entry.changedAt = ++this.version;
    this.#hosts.add(entry);
  }

  jobChanged(job: string): void {
    this.#jobs.set(job, ++this.version);
  }

  forgetHost(entry: HostEntry): void {
    this.#hosts.delete(entry);
    if (this.#answers.size > 0) this.#answers.clear();
  }

  forgetJob(job: string): void {
    this.#jobs.delete(job);
  }

  /** In seat order. */
  hostsSince(version: number): readonly HostEntry[] {
    if (version === this.version) return [];
    return ensure(this.#answers, version, () =>
      this.#hosts
        .take(Infinity, { changedAt: version } as HostEntry)
        .sort((a, b) => a.seat - b.seat),
    );
  }

  hasJobChangedSince(job: string, version: number): boolean {
    return (this.#jobs.get(job) ?? 0) > version;
  }
}
