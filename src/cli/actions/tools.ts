import type { CommandUnknownOpts } from '@commander-js/extra-typings';
import { offerFor, partsOf } from '../completion/offer.ts';
import { FILES, SCRIPTS } from '../completion/scripts.ts';

/** A Tab must not hang on a server that is away. */
const TIMEOUT_MS = 2000;
const MAX_NAMES = 5000;

export function printCompletionScript(shell: keyof typeof SCRIPTS): void {
  process.stdout.write(SCRIPTS[shell]);
}

async function* namesOf(kind: 'jobs' | 'hosts'): AsyncIterable<string> {
  const { BorealClient } = await import('../../client/client.ts');
  const client = new BorealClient();
  if (kind === 'hosts') for await (const { name } of client.hosts()) yield name;
  else for await (const { job } of client.jobs()) yield* [job, job.replace(/.*\//, '')];
}

async function printNames(kind: 'jobs' | 'hosts', start: string): Promise<void> {
  setTimeout(() => process.exit(), TIMEOUT_MS).unref();
  const printed = new Set<string>();
  for await (const name of namesOf(kind)) {
    // It will be inserted into the command line unquoted.
    if (!name.startsWith(start) || printed.has(name) || !/^[\w./-]+$/.test(name)) continue;
    console.log(name);
    if (printed.add(name).size === MAX_NAMES) return;
  }
}

/** One word a line, with a tab before its description. The scripts discard any error. */
export async function printCompletions(program: CommandUnknownOpts, line: string[]): Promise<void> {
  const typed = line.at(-1) ?? '';
  const offer = offerFor(program, line.slice(0, -1), typed);
  const { start } = partsOf(typed);
  if (offer === 'files') return console.log(FILES);
  if (typeof offer === 'string') return printNames(offer, start);
  for (const { word, description } of offer) {
    if (word.startsWith(start)) console.log(description ? `${word}\t${description}` : word);
  }
}

export async function printSchema(): Promise<void> {
  const { jobFileSchema } = await import('../../model/job-file-schema.ts');
  console.log(JSON.stringify(jobFileSchema(), null, 2));
}
