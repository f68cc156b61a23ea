/** `boreal mesos-executor`: lives for as long as its one task, and until Mesos knows how that ended. */
import { once } from 'node:events';
import { urlToHttpOptions } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { SECOND } from '../../model/clock.ts';
import { messageOf, Refusal } from '../../model/errors.ts';
import { couldNotStart, type Report } from '../../protocol/reports.ts';
import type { TaskRunner } from '../runtime/task.ts';
import { pollUntil } from '../runtime/waiting.ts';
import type { TaskInfo } from './agent-api.ts';
import { readEnvironment } from './environment.ts';
import { Link } from './link.ts';
import { runTask } from './task.ts';

/**
 * How long to wait for the last acknowledgement. An agent that is shutting a framework down sends
 * none.
 */
const LAST_ACK_WAIT_MS = 3 * SECOND;

export async function runExecutor(flags: object, say: (line: string) => void): Promise<void> {
  const environment = readEnvironment(process.env);
  const stop = new AbortController();
  const done = new AbortController();
  let runner: TaskRunner | undefined;
  let isShuttingDown = false;
  let ended: Promise<void> | undefined;

  const kill = (): void => stop.abort();
  const shutDown = (): void => {
    isShuttingDown = true;
    kill();
  };
  const launch = (task: TaskInfo): void => {
    ended ??= run(task).then(finish);
  };
  // The driver repeats it, so one that comes before the task is set up may be dropped.
  const setTimeLimit = (limitMs: number | undefined): void => runner?.setTimeLimit(limitMs);
  const link = new Link(environment, { launch, setTimeLimit, kill, shutDown, say });
  process.on('SIGTERM', shutDown).on('SIGINT', shutDown);
  void once(stop.signal, 'abort').then(() => ended ?? done.abort());

  async function run(task: TaskInfo): Promise<void> {
    let last: Report | undefined;
    const progress = (report: Report): void => {
      if (isDeepStrictEqual(report, last)) return;
      last = report;
      say([report.state, report.message].filter(Boolean).join(': '));
      link.report(task.task_id.value, report);
    };
    const starting = (made: TaskRunner): void => void (runner = made);
    const setting = {
      sandbox: environment.sandbox,
      connected: urlToHttpOptions(new URL(environment.url)).hostname ?? '',
      flags,
      stopped: stop.signal,
      starting,
      progress,
    };
    progress(await runTask(task, setting).catch(couldNotStart));
  }

  function finish(): void {
    const lastMs = Date.now() + LAST_ACK_WAIT_MS;
    const mayLeave = (): boolean =>
      link.isSettled || done.signal.aborted || (isShuttingDown && Date.now() > lastMs);
    void pollUntil(mayLeave).then(() => done.abort());
  }

  try {
    await link.run(done.signal);
  } catch (error) {
    done.abort();
    kill();
    await ended;
    throw new Refusal('unavailable', `Gave up on the Mesos agent (${messageOf(error)}).`);
  }
}
