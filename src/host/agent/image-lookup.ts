/** Looks a tag up for the server, which may have neither a way to the registry nor a login. */
import { parseImage } from '../../model/containers.ts';
import { messageOf } from '../../model/errors.ts';
import { ensure } from '../../model/maps.ts';
import { type ImageLookup, type ImageRequest, MAX_STATUS_TEXT } from '../../protocol/agent.ts';
import type { Images } from '../runtime/containers/images.ts';
import { imageRootIn } from '../runtime/containers/pod.ts';
import { loadContext } from '../runtime/context.ts';
import { containerDir } from '../runtime/files.ts';
import type { HostTasks } from './host-tasks.ts';

export async function lookUpImage(
  { image, taskId }: ImageRequest,
  images: Images,
  tasks: HostTasks,
  signal: AbortSignal,
): Promise<ImageLookup> {
  try {
    const digest = await images.lookUp(image, signal);
    const isLive = taskId !== undefined && tasks.live.has(taskId);
    const running = isLive ? imageRootIn(containerDir(tasks.filesOf(taskId))) : undefined;
    return { digest, moved: running !== undefined && running !== images.rootOf(image, digest) };
  } catch (error) {
    return { failure: messageOf(error).slice(-MAX_STATUS_TEXT) };
  }
}

/**
 * Reports the digest of each adopted task that was launched by its tag alone, since its job may
 * have none yet. If the tag has not moved, that pins the job before a later push can change its
 * image.
 */
export async function identifyAdopted(images: Images, tasks: HostTasks): Promise<void> {
  const digests = new Map<string, Promise<string | undefined>>();
  const { signal } = new AbortController();
  for (const taskId of Array.from(tasks.live.keys())) {
    if (!tasks.live.has(taskId)) continue;
    const files = tasks.filesOf(taskId);
    const image = loadContext(files)?.task.spec.image;
    if (image === undefined || parseImage(image).digest) continue;
    const lookUp = (): Promise<string | undefined> =>
      images.lookUp(image, signal).catch(() => undefined);
    const digest = await ensure(digests, image, lookUp);
    if (digest && imageRootIn(containerDir(files)) === images.rootOf(image, digest)) {
      tasks.reportImage(taskId, digest);
    }
  }
}
