/** Files that a host fetches into the sandbox before a task starts. */
import { z } from 'zod';
import { flag, required } from './field-types.ts';
import { fields, oneOf } from './schema.ts';

const MAX_ARTIFACTS = 32;
const MAX_URL_LENGTH = 8192;
const MAX_PATH_LENGTH = 1024;

const FORMATS = ['tar', 'tar.gz', 'zip', 'none'] as const;
export type ArchiveFormat = Exclude<(typeof FORMATS)[number], 'none'>;

/** The components of a relative path, or undefined if it could escape its base directory. */
export function namesInside(path: string): string[] | undefined {
  const names = path.split('/').filter((name) => name !== '' && name !== '.');
  return path.startsWith('/') || path.includes('\0') || names.includes('..') ? undefined : names;
}

const artifactFields = fields(
  {
    url: z
      .string(required('an http:// or https:// URL'))
      .max(MAX_URL_LENGTH, `is longer than ${MAX_URL_LENGTH} characters`)
      .refine((url) => /^https?:\/\/\S+$/.test(url) && URL.canParse(url), {
        error: 'give an http:// or https:// URL',
        abort: true,
      })
      .refine(
        (url) => !new URL(url).username && !new URL(url).password,
        'holds a password, which all who read the job would see; use a signed URL',
      )
      .describe(
        'HTTP or HTTPS, with no password. Up to 5 redirects are followed, and no proxy is used.',
      ),
    checksum: z
      .string(required('sha256: and what sha256sum prints for the file'))
      .regex(
        /^(sha256:[\da-f]{64}|sha512:[\da-f]{128}|none)$/,
        'write sha256: or sha512:, then the lower-case digits that sha256sum or sha512sum prints',
      )
      .describe(
        'sha256: or sha512:, and the digits. With none, each task fetches it anew, unverified.',
      ),
    to: z
      .string(required('a path'))
      .max(MAX_PATH_LENGTH, `is longer than ${MAX_PATH_LENGTH} characters`)
      .refine((path) => namesInside(path), 'must stay in the sandbox; give a path such as bin/tool')
      .optional()
      .describe(
        "A path in the sandbox (default: the file's name in the URL; for an archive, the top).",
      ),
    unpack: oneOf(FORMATS)
      .optional()
      .describe("The archive's format (default: by the URL's ending)."),
    executable: flag.optional().describe('For a file that is not unpacked.'),
  },
  { source: 'url', uri: 'url', sha256: 'checksum', destination: 'to', extract: 'unpack' },
);

export type Artifact = z.output<typeof artifactFields>;

export function archiveFormatOf({ url, unpack }: Artifact): ArchiveFormat | undefined {
  if (unpack) return unpack === 'none' ? undefined : unpack;
  const path = new URL(url).pathname.toLowerCase().replace(/\.tgz$/, '.tar.gz');
  return (['tar', 'tar.gz', 'zip'] as const).find((format) => path.endsWith(`.${format}`));
}

export function destinationOf(artifact: Artifact): string {
  if (artifact.to !== undefined || archiveFormatOf(artifact)) return artifact.to ?? '.';
  return new URL(artifact.url).pathname.split('/').at(-1) ?? '';
}

const whenSound = { when: ({ issues }: z.core.ParsePayload): boolean => issues.length === 0 };

const artifact = artifactFields
  .refine((given) => archiveFormatOf(given) ?? namesInside(destinationOf(given))?.length, {
    ...whenSound,
    path: ['to'],
    error: 'the file needs a name; give one, such as bin/tool',
  })
  .refine((given) => !(given.executable && archiveFormatOf(given)), {
    ...whenSound,
    path: ['executable'],
    error: "an archive carries its files' modes; remove this, or set unpack: none",
  });

export const artifacts = z
  .array(artifact, 'must be a list, such as [{ url: ..., checksum: ... }]')
  .max(MAX_ARTIFACTS, `give at most ${MAX_ARTIFACTS} artifacts`);
