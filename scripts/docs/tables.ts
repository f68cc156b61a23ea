/**
 * Fills in the manual's reference tables. A page asks for one with `<!-- table: job update -->` and
 * `<!-- end -->`: a source, and perhaps one part of it. The table of the whole then links there.
 */
import { dirname, relative } from 'node:path';
import { jobSchema } from '../../src/model/job-schema.ts';
import { configSchema } from '../../src/server/config.ts';
import { commandTable } from './commands.ts';
import { driverTable } from './drivers.ts';
import { fieldTable } from './fields.ts';
import { anchorsIn, type Page, proseOf } from './markdown.ts';
import { routeTable } from './routes.ts';
import type { Writer } from './writer.ts';

const BLOCK = /^<!-- table: (\w+) ?(.*?) -->\n[^]*?^<!-- end -->$/gm;

const SOURCES: Record<string, (part: string, writer: Writer) => string | Promise<string>> = {
  job: (part, writer) => fieldTable(jobSchema, 'src/model', part, writer),
  settings: (part, writer) => fieldTable(configSchema, 'src/server/config.ts', part, writer),
  commands: commandTable,
  drivers: driverTable,
  routes: (_, writer) => routeTable(writer),
};

function blocksIn({ path, text }: Page) {
  return Array.from(text.matchAll(BLOCK), ({ 0: whole, 1: source = '', 2: part = '', index }) => {
    const before = text.slice(0, index);
    const heading = proseOf(before)
      .match(/(?<=^#+ ).*/gm)
      ?.at(-1);
    return { path, whole, source, part, heading, anchor: anchorsIn(before).at(-1) };
  });
}

/** The pages as they should be, and what has no description yet. */
export async function withFreshTables(
  pages: readonly Page[],
): Promise<{ pages: Page[]; undescribed: string[] }> {
  const blocks = pages.flatMap(blocksIn);
  const undescribed: string[] = [];

  async function refresh(page: Page): Promise<Page> {
    let { text } = page;
    for (const { whole, source, part } of blocks.filter(({ path }) => path === page.path)) {
      const write = SOURCES[source];
      if (!write) throw new Error(`${page.path} asks for a table of ${source}, and there is none.`);
      const table = await write(part, {
        lacks: (fix) => undescribed.push(fix),
        linkTo(wanted) {
          const to = blocks.find((each) => each.source === source && each.part === wanted);
          if (!to) return undefined;
          const file = to.path === page.path ? '' : relative(dirname(page.path), to.path);
          return `[${to.heading}](${file}#${to.anchor})`;
        },
      });
      const [opening] = whole.split('\n');
      text = text.replace(whole, () => `${opening}\n\n${table}\n\n<!-- end -->`);
    }
    return { ...page, text };
  }

  return { pages: await Promise.all(pages.map(refresh)), undescribed };
}
