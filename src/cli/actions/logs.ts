import { BorealClient } from '../../client/client.ts';
import type { LogOptions } from '../../client/options.ts';
import { Refusal } from '../../model/errors.ts';
import { EXIT_FAILED } from '../failure.ts';
import { type Follow, followJob, MAX_INSTANCES_READ } from '../follow/job-follower.ts';
import { followInstance, type PrintLog } from '../follow/log-follower.ts';
import { historyOf, instancesOf, isTaskId, latestOf, notRunYet } from '../instance-task.ts';
import { note, type Output } from '../output.ts';
import { printBytes, printJson } from '../print-log.ts';
import { findInstance } from '../target.ts';
import { number } from '../views/words.ts';

interface LogsOptions extends Output {
  readonly follow?: boolean;
  readonly stderr?: boolean;
  readonly tail?: number;
  readonly process?: string;
}

export async function logs(typed: string, options: LogsOptions): Promise<void> {
  const client = new BorealClient();
  const output = options.stderr ? 'stderr' : 'stdout';
  const reading: LogOptions = { output, tail: options.tail, process: options.process };
  const printFor = (shown: ReadonlySet<number>): PrintLog =>
    options.json ? printJson(output) : printBytes(shown);
  if (isTaskId(typed)) {
    const task = await client.task(typed);
    const log = client.logs(task.id, { ...reading, follow: options.follow });
    return printFor(new Set([task.instance]))(task, log);
  }

  const { job, instance: chosen } = await findInstance(client, typed);
  const { numbers: instances, all } =
    chosen === undefined
      ? await instancesOf(client, job, MAX_INSTANCES_READ)
      : { numbers: [chosen], all: 1 };
  if (instances.length === MAX_INSTANCES_READ && all > instances.length) {
    const fix = `for another, write ${typed}/${Math.max(...instances) + 1}`;
    note(`The first ${instances.length} of ${number(all)} instances; ${fix}.`);
  }
  const shown = new Set(instances);
  const print = printFor(shown);
  const despiteOthers = (instance: number, error: unknown): void => {
    // If the token is forbidden one instance's log, it is forbidden them all.
    if (!(error instanceof Refusal) || error.code === 'forbidden' || shown.size === 1) throw error;
    note(`Instance ${instance}: ${error.message}`);
    process.exitCode = EXIT_FAILED;
  };

  async function read(instance: number): Promise<void> {
    const latest = latestOf(await historyOf(client, job, instance));
    if (!latest) throw notRunYet(job, instance);
    await print(latest, client.logs(latest.id, reading));
    if (latest.stderr && !options.stderr) {
      note(`Instance ${instance} failed; add --stderr to see its errors.`);
    }
  }

  if (!options.follow) {
    for (const each of instances) await read(each).catch((error) => despiteOthers(each, error));
  } else if (chosen === undefined) {
    const follow: Follow = (instance, last) => {
      // An instance that was added meanwhile is shown from its first line.
      const tail = shown.has(instance) ? options.tail : undefined;
      shown.add(instance);
      return followInstance(client, { job, instance, last }, { ...reading, tail }, print);
    };
    await followJob(client, job, instances, follow, despiteOthers);
  } else {
    // Refuses an instance that does not exist, which following would take for one that is over.
    await historyOf(client, job, chosen);
    await followInstance(client, { job, instance: chosen }, reading, print);
  }
}
