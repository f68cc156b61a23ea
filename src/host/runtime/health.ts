/** Runs a task's health and readiness checks, and says what follows from them. */
import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import type { Check, HealthCheck } from '../../model/checks.ts';
import { type Probed, probe } from './probes.ts';
import { pause } from './waiting.ts';

const SNOOZE_FILE = '.healthchecksnooze';
const FIRST_RETRY_MS = 50;

/** What is known of a live task. Plain JSON. */
export interface Condition {
  /** Once true it stays so: a task that loses its health is ended. */
  readonly healthy?: boolean;
  readonly ready?: boolean;
  /** The failure that made it unready. */
  readonly whyUnready?: string;
  readonly snoozedUntilMs?: number;
}

export interface HealthTarget extends Probed {
  readonly sandbox: string;
  /** When its first process started. */
  readonly sinceMs: number;
  /** As it was when the checks began. */
  readonly condition: Condition;
  changed(change: Condition): void;
}

/** Resolves with the failure that ends the task, or undefined once `halt` aborts. */
export async function watchHealth(
  check: HealthCheck,
  target: HealthTarget,
  halt: AbortSignal,
): Promise<string | undefined> {
  const graceEndsMs = target.sinceMs + check.grace;
  let { healthy } = target.condition;
  for (let passes = 0, failures = 0; ; ) {
    const snoozedUntilMs = snoozeEnd(target.sandbox, check.snooze);
    const counts = Date.now() >= graceEndsMs;
    const fault = snoozedUntilMs ? undefined : await probe(check, target, halt);
    if (halt.aborted) return undefined;
    passes = fault ? 0 : passes + 1;
    healthy ||= passes >= check.successes;
    // Until the task is healthy a pass does not reset the count, or it could flap in STARTING for
    // ever.
    if (!fault && healthy) failures = 0;
    if (fault && counts && ++failures >= check.failures) return fault;
    target.changed({ healthy, snoozedUntilMs });
    const eager = fault && !healthy && !counts;
    await pause(eager ? retryMs(check, target) : check.interval, halt);
  }
}

export async function watchReadiness(
  check: Check,
  target: HealthTarget,
  halt: AbortSignal,
): Promise<void> {
  let { ready = false } = target.condition;
  let everReady = ready;
  for (let passes = 0, failures = 0; ; ) {
    const fault = await probe(check, target, halt);
    if (halt.aborted) return;
    [passes, failures] = fault ? [0, failures + 1] : [passes + 1, 0];
    if (passes >= check.successes) ready = everReady = true;
    if (failures >= check.failures) ready = false;
    // The reason is reported once, as its text may differ at every check.
    if (ready || failures === check.failures) {
      target.changed({ ready, whyUnready: ready ? undefined : fault });
    }
    await pause(fault && !everReady ? retryMs(check, target) : check.interval, halt);
  }
}

/** A task that is starting is asked often at first, so that it does not idle for an interval. */
function retryMs({ interval }: Check, { sinceMs }: HealthTarget): number {
  return Math.min(interval, Math.max(FIRST_RETRY_MS, (Date.now() - sinceMs) / 4));
}

/** By the file's change time, which `touch` renews but cannot set ahead. */
function snoozeEnd(sandbox: string, snoozeMs: number): number | undefined {
  try {
    const endMs = Math.floor(lstatSync(join(sandbox, SNOOZE_FILE)).ctimeMs) + snoozeMs;
    return endMs > Date.now() ? endMs : undefined;
  } catch {
    return undefined;
  }
}

/** What people should know about a running task. */
export function messageFor({ whyUnready, snoozedUntilMs }: Condition): string | undefined {
  const remarks = [
    snoozedUntilMs && `Health checks are snoozed until ${new Date(snoozedUntilMs).toISOString()}.`,
    whyUnready,
  ];
  return remarks.filter(Boolean).join(' ') || undefined;
}
