/** The fields of a job that runs from an image. */
import { z } from 'zod';
import { absolutePath, required } from './field-types.ts';
import { fields, oneOf } from './schema.ts';

const MAX_VOLUMES = 32;

/** Where a container finds its sandbox. */
export const SANDBOX_IN_CONTAINER = '/sandbox';

const IMAGE =
  /^(?<repository>(?:[a-z\d][a-z\d.-]*(?::\d{1,5})?\/)?[a-z\d][a-z\d._/-]*)(?::(?<tag>\w[\w.-]{0,127}))?(?:@(?<digest>sha256:[\da-f]{64}))?$/;

export const image = z
  .string(required('an image'))
  .max(512, { error: 'is longer than 512 characters', abort: true })
  .regex(IMAGE, 'write it like nginx:1.27 or registry.example.com/team/app@sha256:...');

export const imageDigest = z.string().regex(/^sha256:[\da-f]{64}$/);

export interface ImageName {
  readonly repository: string;
  readonly tag: string;
  readonly digest?: string;
}

export function parseImage(name: string): ImageName {
  const { repository = name, tag = 'latest', digest } = IMAGE.exec(name)?.groups ?? {};
  return { repository, tag, digest };
}

/** `repo:tag@sha256:...`: the digest decides what runs, and the tag is kept for people to read. */
export const pinnedTo = (name: string, digest: string): string => `${name}@${digest}`;
export const withoutDigest = (name: string): string => name.replace(/@.*/, '');

const volume = fields(
  {
    hostPath: absolutePath.describe(
      'Exactly a path in --allow-volume. What is mounted beneath it is left out.',
    ),
    containerPath: absolutePath
      .refine(
        (path) => !['/proc', '/sys', '/dev', SANDBOX_IN_CONTAINER].some((own) => isAt(path, own)),
        `Boreal mounts /proc, /sys, /dev and ${SANDBOX_IN_CONTAINER}; choose another path`,
      )
      .describe('Not in /proc, /sys, /dev, /sandbox or another volume.'),
    mode: oneOf(['ro', 'rw']).default('ro').describe('Whether the task may write to it.'),
  },
  { source: 'hostPath', target: 'containerPath', mountPath: 'containerPath', readOnly: 'mode' },
);

/** Whether a path is this directory, or lies beneath it. */
export const isAt = (path: string, dir: string): boolean => `${path}/`.startsWith(`${dir}/`);

export const volumes = z
  .array(volume, 'must be a list, such as [{ hostPath: /srv/data, containerPath: /data }]')
  .max(MAX_VOLUMES, `give at most ${MAX_VOLUMES} volumes`)
  .refine(
    (all) => all.every((a) => all.every((b) => a === b || !isAt(a.containerPath, b.containerPath))),
    'one containerPath is the same as another, or inside it; change one',
  );

export type Volume = z.output<typeof volume>;
export type VolumeAccess = Pick<Volume, 'hostPath' | 'mode'>;

/** The feature of a host that can run images. */
export const CONTAINERS = 'containers';
/** The feature of a host that can say which digest a tag stands for. */
export const IMAGE_LOOKUP = 'image-lookup';

/** The feature of a host that allows this. The mode comes first, as a path may end in anything. */
export function volumeFeature({ hostPath, mode }: VolumeAccess): string {
  return `volume:${mode}:${hostPath}`;
}

/**
 * A job may mount only the exact paths that were allowed: beneath one, a task could plant a
 * symlink.
 */
export function volumeFeatures(allowed: readonly VolumeAccess[]): string[] {
  const implied = allowed.flatMap((each) => [{ ...each, mode: 'ro' as const }, each]);
  return [...new Set(implied.map(volumeFeature))];
}
