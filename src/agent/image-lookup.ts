/** Looks a tag up for the server, which may have neither a way to the registry nor a login. */
import { messageOf } from '../model/errors.ts';
import { type ImageLookup, type ImageRequest, MAX_STATUS_TEXT } from '../protocol/agent.ts';
import type { Images } from '../runner/containers/images.ts';
import { imageRootIn } from '../runner/containers/pod.ts';
import { containerDir } from '../runner/files.ts';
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
