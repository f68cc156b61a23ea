/** Follows one kind of object: a list in pages, and then a watch from where the list was taken. */
import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubernetesObject } from '@kubernetes/client-node';
import { SECOND } from '../../../model/clock.ts';
import { type Api, hasStatus, linesOf, type Query, withQuery } from './api.ts';

const PAGE_SIZE = 500;
/** The API server ends each watch after this long, so a longer silence is a dead connection. */
const WATCH_SECONDS = 30;
const SILENCE_MS = (WATCH_SECONDS + 10) * SECOND;
/** Keeps a watch that ends at once from spinning. */
const LEAST_TURN_MS = 250;
const GONE = 410;

/** `key` is `namespace/name`, or the name alone. `object` is undefined once it is gone. */
export type Follower<T> = (key: string, object: T | undefined) => void;

interface Page<T> {
  readonly metadata: { readonly resourceVersion: string; readonly continue?: string };
  readonly items: readonly T[];
}

interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  readonly object: T;
}

export class Mirror<T extends KubernetesObject> {
  readonly #api: Api;
  readonly #path: string;
  readonly #selectors: Query;
  readonly #follower: Follower<T>;
  readonly #keys = new Set<string>();
  /** Undefined when only a list can bring it up to date. */
  #version: string | undefined;

  constructor(api: Api, path: string, selectors: Query, follower: Follower<T>) {
    this.#api = api;
    this.#path = path;
    this.#selectors = selectors;
    this.#follower = follower;
  }

  /** Lists, and opens a watch. What comes back follows that and further ones, until it throws. */
  async start(signal: AbortSignal): Promise<() => Promise<never>> {
    // Always list. Resuming the watch would work, but would not tell when it had caught up.
    this.#version = undefined;
    let watch = await this.#open(signal);
    return async () => {
      for (;;) {
        const earliestMs = Date.now() + LEAST_TURN_MS;
        await this.#follow(watch);
        await sleep(Math.max(0, earliestMs - Date.now()), 0, { signal });
        watch = await this.#open(signal);
      }
    };
  }

  async #open(signal: AbortSignal): Promise<IncomingMessage> {
    for (;;) {
      try {
        this.#version ??= await this.#list(signal);
        const path = withQuery(this.#path, {
          ...this.#selectors,
          watch: true,
          allowWatchBookmarks: true,
          resourceVersion: this.#version,
          timeoutSeconds: WATCH_SECONDS,
        });
        return await this.#api.stream(path, { signal, silenceMs: SILENCE_MS });
      } catch (error) {
        if (!hasStatus(error, GONE)) throw error;
        this.#version = undefined;
        await sleep(LEAST_TURN_MS, 0, { signal });
      }
    }
  }

  async #list(signal: AbortSignal): Promise<string> {
    const missing = new Set(this.#keys);
    for (let next: string | undefined; ; ) {
      const query = { ...this.#selectors, limit: PAGE_SIZE, continue: next };
      const page = await this.#api.read<Page<T>>(withQuery(this.#path, query), { signal });
      for (const object of page.items) missing.delete(this.#put(object));
      next = page.metadata.continue;
      if (next) continue;
      // Only a whole list shows that something is gone.
      for (const key of missing) this.#remove(key);
      return page.metadata.resourceVersion;
    }
  }

  async #follow(watch: IncomingMessage): Promise<void> {
    try {
      for await (const lines of linesOf(watch)) {
        for (const line of lines) {
          const { type, object } = JSON.parse(line) as WatchEvent<T>;
          // Mostly a 410: the changes since our version have been forgotten.
          this.#version = type === 'ERROR' ? undefined : object.metadata?.resourceVersion;
          if (type === 'ERROR') return;
          if (type === 'BOOKMARK') continue;
          // Its last state may be one that no other event showed.
          const key = this.#put(object);
          if (type === 'DELETED') this.#remove(key);
        }
      }
    } catch (error) {
      // A broken connection is ignored here. If it matters, opening the next watch fails.
      if ((error as NodeJS.ErrnoException).code === undefined) throw error;
    }
  }

  #put(object: T): string {
    const { namespace, name = '' } = object.metadata ?? {};
    const key = namespace ? `${namespace}/${name}` : name;
    this.#keys.add(key);
    this.#follower(key, object);
    return key;
  }

  #remove(key: string): void {
    this.#keys.delete(key);
    this.#follower(key, undefined);
  }
}
