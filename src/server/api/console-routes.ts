/** The web console's own files. They hold no data, so they need no token. */
import { readdir, readFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { messageOf, Refusal } from '../../model/errors.ts';
import { takesGzip } from '../../protocol/http.ts';
import { type App, PUBLIC } from './route.ts';

const SECTIONS = ['jobs', 'tasks', 'hosts', 'roles', 'updates', 'sign-in'];
const PAGES = ['/', ...SECTIONS.flatMap((name) => [`/${name}`, `/${name}/*`])];

const POLICY = [
  "default-src 'none'",
  ...['script', 'style', 'font', 'img', 'connect'].map((kind) => `${kind}-src 'self'`),
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // With no policy allowed, no string can become markup or code, even through a bug.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.woff2': 'font/woff2',
};

type Files = ReadonlyMap<string, { readonly plain: Buffer; readonly zipped: Buffer }>;

/** A request only ever picks from these, so it cannot name any other file. */
async function loadFiles(directory: string): Promise<Files> {
  const assets = await readdir(join(directory, 'assets'));
  const paths = ['index.html', ...assets.map((name) => `assets/${name}`)];
  const load = async (path: string) => {
    const plain = await readFile(join(directory, path));
    return [path, { plain, zipped: await promisify(gzip)(plain) }] as const;
  };
  return new Map(await Promise.all(paths.map(load)));
}

/** Aurora's `/scheduler/ROLE/ENV/NAME/...`, from the parts after `/scheduler`. */
function pageForAurora(parts: readonly string[]): string {
  const [role, environment, name, kind, id] = parts.filter(Boolean).map(encodeURIComponent);
  if (!role) return '/roles';
  if (!environment) return `/roles/${role}`;
  if (!name) return `/jobs?role=${role}&environment=${environment}`;
  const job = `/jobs/${role}/${environment}/${name}`;
  if (kind === 'task' && id) return `/tasks/${id}`;
  if (kind === 'update') return /^\d+$/.test(id ?? '') ? `/updates/${id}` : `${job}?tab=updates`;
  return /^\d+$/.test(kind ?? '') ? `${job}/${kind}` : job;
}

export function addConsoleRoutes(app: App, directory: string): void {
  const params = z.object({ '*': z.string().default('') });
  const options = { config: PUBLIC, schema: { hide: true, params } };
  let loading: Promise<Files> | undefined;

  async function send(reply: FastifyReply, path: string, caching: string): Promise<FastifyReply> {
    const files = await (loading ??= loadFiles(directory)).catch((error: unknown) => {
      loading = undefined;
      const cause = `The console's files cannot be read (${messageOf(error)})`;
      throw new Refusal('unavailable', `${cause}; build or install Boreal again.`);
    });
    const file = files.get(path);
    if (!file) throw new Refusal('not-found', `The console has no ${path}; reload the page.`);
    const isZipped = takesGzip(reply.request.headers);
    if (isZipped) reply.header('content-encoding', 'gzip');
    return reply
      .headers({
        'content-type': TYPES[extname(path)] ?? 'application/octet-stream',
        'content-security-policy': POLICY,
        'x-content-type-options': 'nosniff',
        'referrer-policy': 'same-origin',
        'cross-origin-opener-policy': 'same-origin',
        'cache-control': caching,
        vary: 'accept-encoding',
      })
      .send(isZipped ? file.zipped : file.plain);
  }

  for (const page of PAGES) {
    app.get(page, options, (_request, reply) => send(reply, 'index.html', 'no-cache'));
  }
  // An asset's name holds the hash of its content.
  app.get('/assets/*', options, (request, reply) =>
    send(reply, `assets/${request.params['*']}`, 'max-age=31536000, immutable'),
  );
  for (const path of ['/scheduler', '/scheduler/*']) {
    app.get(path, options, (request, reply) =>
      reply.redirect(pageForAurora(request.params['*'].split('/'))),
    );
  }
}
