/** Pulls images with skopeo and unpacks them with umoci, once for all the tasks of a host. */
import { createHash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { MINUTE, SECOND } from '../../../model/clock.ts';
import { parseImage } from '../../../model/containers.ts';
import { messageOf } from '../../../model/errors.ts';
import { isOutage, Outage } from '../../../protocol/causes.ts';
import type { Cache } from '../fetching/cache.ts';
import { withRetries } from '../fetching/retries.ts';
import { SharedWork } from '../fetching/shared-work.ts';
import { removeTree } from '../files.ts';
import { diskBytes } from '../measure.ts';
import { pause } from '../waiting.ts';
import { runTool } from './run-tool.ts';

const LOOKUP_SECONDS = 60;
const PULL_MINUTES = 30;
const MEASURE_EVERY_MS = SECOND;
const PROXY_VARIABLE = /^(https?|no)_proxy$/i;

export interface Registries {
  /** In the format of `docker login`. Read at each pull, so it may change. */
  readonly authFile?: string;
  /** Those, as `host:port`, that are reached without verified TLS. */
  readonly insecure: readonly string[];
}

/** What an image says about how to run it. */
export interface ImageSettings {
  readonly argv: readonly string[];
  readonly env: readonly string[];
  readonly workingDir?: string;
  readonly user: { readonly uid: number; readonly gid: number };
}

export interface Image {
  readonly digest: string;
  /** Shared, so never written to. */
  readonly rootfs: string;
  readonly settings: ImageSettings;
}

const words = z.array(z.string()).nullish();
const imageConfig = z.object({
  config: z
    .object({ Entrypoint: words, Cmd: words, Env: words, WorkingDir: z.string().nullish() })
    .prefault({}),
});
const runtimeConfig = z.object({
  process: z.object({ user: z.object({ uid: z.int(), gid: z.int() }) }),
});

export class Images {
  readonly #cache: Cache;
  readonly #registries: Registries;
  readonly #maxBytes: number;
  readonly #lookups = new SharedWork<string>();

  constructor(cache: Cache, registries: Registries, maxBytes: number) {
    this.#maxBytes = maxBytes;
    this.#cache = cache;
    this.#registries = registries;
  }

  /** The image stays on the host for as long as the path `holder` exists. */
  async hold(name: string, holder: string, signal: AbortSignal): Promise<Image> {
    const digest = parseImage(name).digest ?? (await this.#latestDigestOf(name, signal));
    const key = keyOf(name, digest);
    const maxBytes = this.#maxBytes;
    const fetch = (dir: string, abandoned: AbortSignal): Promise<void> =>
      withinSize(dir, maxBytes, abandoned, (bounded) => this.#pull(key, dir, bounded));
    const dir = await this.#cache.hold({ key, holder, maxBytes, fetch }, signal);
    const settings = JSON.parse(readFileSync(join(dir, 'settings.json'), 'utf8')) as ImageSettings;
    if (name !== key) this.#cache.label(key, tagOf(name), digest);
    return { digest, rootfs: this.rootOf(name, digest), settings };
  }

  /** Where an image is unpacked, if the host has it. */
  rootOf(name: string, digest: string): string {
    return join(this.#cache.contentOf(keyOf(name, digest)), 'rootfs');
  }

  /** What the registry has under this tag now. */
  lookUp(name: string, signal: AbortSignal): Promise<string> {
    return this.#lookups.join(tagOf(name), signal, (abandoned) =>
      withRetries(() => this.#digestOf(tagOf(name), abandoned), abandoned),
    );
  }

  /** With the registry down, the cached image that last ran under this tag is the latest known. */
  async #latestDigestOf(name: string, signal: AbortSignal): Promise<string> {
    try {
      return await this.lookUp(name, signal);
    } catch (error) {
      const cached = error instanceof Outage && this.#cache.labelled(tagOf(name));
      if (cached) return cached;
      throw error;
    }
  }

  async #digestOf(name: string, signal: AbortSignal): Promise<string> {
    const inspect = ['inspect', '--raw', ...this.#flags(name, ''), `docker://${name}`];
    const manifest = await skopeo([`--command-timeout=${LOOKUP_SECONDS}s`, ...inspect], signal);
    return `sha256:${createHash('sha256').update(manifest).digest('hex')}`;
  }

  async #pull(name: string, dir: string, signal: AbortSignal): Promise<void> {
    const scratch = join(dir, 'layout');
    const [layout, rootfs, config] = [
      `${scratch}:image`,
      join(dir, 'rootfs'),
      join(scratch, 'run'),
    ];
    const copy = ['copy', '--quiet', '--remove-signatures', ...this.#flags(name, 'src-')];
    await withRetries(() => skopeo([...copy, `docker://${name}`, `oci:${layout}`], signal), signal);
    const umoci = (verb: string, ...rest: string[]): Promise<Buffer> =>
      runTool(['umoci', 'raw', verb, '--image', layout, ...rest], { signal });
    await umoci('unpack', rootfs);
    // It looks the image's user up in the image's own /etc/passwd.
    await umoci('runtime-config', '--rootfs', rootfs, config);
    const given = await skopeo(['inspect', '--config', `oci:${layout}`], signal);
    const { Entrypoint, Cmd, Env, WorkingDir } = imageConfig.parse(
      JSON.parse(String(given)),
    ).config;
    const settings: ImageSettings = {
      argv: [...(Entrypoint ?? []), ...(Cmd ?? [])],
      env: Env ?? [],
      workingDir: WorkingDir || undefined,
      user: runtimeConfig.parse(JSON.parse(readFileSync(config, 'utf8'))).process.user,
    };
    writeFileSync(join(dir, 'settings.json'), JSON.stringify(settings));
    await removeTree(scratch);
    // Sync first, or a power cut could leave a partial entry that looks complete.
    await runTool(['sync', '--file-system', dir], { signal });
  }

  #flags(name: string, side: '' | 'src-'): string[] {
    const { authFile, insecure } = this.#registries;
    const plain = insecure.some((registry) => name.startsWith(`${registry}/`));
    return [
      authFile === undefined ? `--${side}no-creds` : `--${side}authfile=${authFile}`,
      `--${side}tls-verify=${!plain}`,
    ];
  }
}

const keyOf = (name: string, digest: string): string => `${parseImage(name).repository}@${digest}`;

function tagOf(name: string): string {
  const { repository, tag } = parseImage(name);
  return `${repository}:${tag}`;
}

/** It waits out the Retry-After of a 429 by itself. */
async function skopeo(args: readonly string[], signal: AbortSignal): Promise<Buffer> {
  const proxies = Object.entries(process.env).filter(([name]) => PROXY_VARIABLE.test(name));
  try {
    return await runTool(['skopeo', ...args], { signal, env: Object.fromEntries(proxies) });
  } catch (error) {
    throw isOutage(messageOf(error)) ? new Outage(messageOf(error)) : error;
  }
}

/** A manifest does not say how large its layers become, so the directory is watched as it grows. */
async function withinSize(
  dir: string,
  maxBytes: number,
  abandoned: AbortSignal,
  fill: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const stop = new AbortController();
  abandoned.addEventListener('abort', () => stop.abort());
  const deadlineMs = Date.now() + PULL_MINUTES * MINUTE;
  const check = async (): Promise<void> => {
    if ((await diskBytes(dir, maxBytes)) > maxBytes) {
      throw new Error("it is larger than the host's cache; raise --cache-size on the agent");
    }
  };
  const watch = async (): Promise<void> => {
    for (; !stop.signal.aborted; await pause(MEASURE_EVERY_MS, stop.signal)) {
      if (Date.now() > deadlineMs) throw new Error(`it took over ${PULL_MINUTES} minutes`);
      await check();
    }
  };
  watch().catch((error: unknown) => stop.abort(error));
  await fill(stop.signal).finally(() => stop.abort());
  await check();
}
