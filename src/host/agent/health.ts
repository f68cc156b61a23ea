/**
 * Whether this host can start tasks. The disk is checked all the time. The costlier checks run when
 * a task fails as if it had never started, and from then on until they pass.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE, SECOND } from '../../model/clock.ts';
import type { TaskSpec } from '../../model/job.ts';
import { REASON_FALSE_START } from '../../model/status.ts';
import { MAX_STATUS_TEXT } from '../../protocol/agent.ts';
import { COULD_NOT_START, falseStart, type Report } from '../../protocol/reports.ts';
import { within } from '../runtime/waiting.ts';

const EVERY_MS = SECOND;
const TIMEOUT_MS = MINUTE;
/** What a shell exits with when it cannot run a program. runc, when it fails, exits with 1. */
const CANNOT_RUN = [126, 127];
const RUNC_FAILED = 1;

/** Gives the fault, as a clause about the host. Never rejects. */
export type Check = (wasFaulty: boolean) => Promise<string | undefined>;

export interface Checks {
  readonly disk: Check;
  readonly processes: Check;
  /** If the host runs images. */
  readonly containers?: Check;
}

export class Health {
  readonly #checks: Checks;
  readonly #changed: (fault: string | undefined) => void;
  readonly #faults = new Map<Check, string>();
  readonly #latest = new Map<Check, Promise<unknown>>();
  readonly #queued = new Map<Check, Promise<string | undefined>>();

  constructor(checks: Checks, changed: (fault: string | undefined) => void) {
    this.#checks = checks;
    this.#changed = changed;
  }

  get fault(): string | undefined {
    return this.#faults.get(this.#checks.disk) ?? [...this.#faults.values()][0];
  }

  /** Resolves after the first round, and goes on for ever. */
  async watch(): Promise<void> {
    const round = async (): Promise<void> => {
      for (const check of new Set([this.#checks.disk, ...this.#faults.keys()])) {
        await this.#make(check);
      }
    };
    await round();
    void (async (): Promise<never> => {
      for (;;) await sleep(EVERY_MS, undefined, { ref: false }).then(round);
    })();
  }

  /** A task's last status, as a false start if this host turns out to be the cause. */
  async review(report: Report, { image }: Pick<TaskSpec, 'image'>): Promise<Report> {
    if (report.state !== 'TASK_FAILED') return report;
    const { disk, processes } = this.#checks;
    const containers = image === undefined ? undefined : this.#checks.containers;
    const { exitCode = 0, message = '' } = report;
    if (message.includes(COULD_NOT_START)) {
      const fault = await this.#firstFault([disk, processes, containers]);
      return fault ? { ...report, reason: REASON_FALSE_START } : report;
    }
    const suspects = CANNOT_RUN.includes(exitCode)
      ? [processes, containers]
      : [exitCode === RUNC_FAILED ? containers : undefined];
    const fault = await this.#firstFault(suspects);
    return fault ? { ...falseStart(`on its host, ${fault}`), stderr: report.stderr } : report;
  }

  async #firstFault(checks: readonly (Check | undefined)[]): Promise<string | undefined> {
    for (const check of checks) {
      const fault = check && (await this.#make(check));
      if (fault) return fault;
    }
    return undefined;
  }

  /**
   * A run that is under way may have begun before the failure, so callers wait for the next run,
   * and share it.
   */
  #make(check: Check): Promise<string | undefined> {
    const next =
      this.#queued.get(check) ??
      Promise.resolve(this.#latest.get(check)).then(() => {
        this.#queued.delete(check);
        return this.#run(check);
      });
    this.#queued.set(check, next);
    this.#latest.set(check, next);
    return next;
  }

  async #run(check: Check): Promise<string | undefined> {
    let fault: string | undefined = 'a check of its disk or runtime hangs';
    const made = check(this.#faults.has(check)).then((found) => (fault = found));
    await within(made, Date.now() + TIMEOUT_MS);
    const before = this.fault;
    if (!fault) this.#faults.delete(check);
    // Keep the first message. One that holds a different path each time would be sent to the server
    // each time.
    else if (!this.#faults.has(check)) this.#faults.set(check, fault.slice(0, MAX_STATUS_TEXT / 2));
    if (this.fault !== before) this.#changed(this.fault);
    return this.#faults.get(check);
  }
}
