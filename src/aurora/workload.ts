/** A Thermos payload as native fields: processes, health check, stop sequence and announcement. */
import type { JobInput } from '../model/job.ts';
import { ensure } from '../model/maps.ts';
import { TEMPLATE } from '../model/processes.ts';
import type { Payload } from './payload.ts';
import type { Ports } from './ports.ts';
import { type Fields, inOrder, type NoteLoss, seconds, unlessEmpty } from './translation.ts';

/** What Thermos gave a task that was killed, whatever its `finalization_wait`. */
const KILL_GRACE = '1m';
/** Bash expands this, and reads the file if it is there. */
const PROFILE = { BASH_ENV: '$HOME/.thermos_profile' };
const SHORTEST_PERIOD_SECS = 0.1;

type Bind = (command: string) => string;

const period = (amount: number): string => seconds(Math.max(amount, SHORTEST_PERIOD_SECS));
/** Thermos writes 0 for no limit. */
const failureLimit = (limit: number): number | undefined => (limit === 1 ? undefined : limit || -1);
const urlPath = (endpoint: string): string =>
  endpoint
    .replace(/^\/?/, '/')
    .replace(/[^!-~]+/g, (text) => new URL(`x:/${text}.`).pathname.slice(1, -1));

export function workloadOf(
  payload: Payload,
  ports: Ports,
  role: string,
  noteLoss: NoteLoss,
): Fields {
  let templates: true | undefined;
  const bind: Bind = (command) => {
    const bound = ports.bind(command, role);
    if (bound.search(TEMPLATE) >= 0) templates = true;
    return bound;
  };
  const { task } = payload;
  const commands = commandsOf(task, bind, noteLoss);
  const announce = ports.announcement();
  const healthCheck = healthCheckOf(payload, ports, bind, noteLoss);
  const hasFinal = task.processes.some(({ final }) => final);
  const stop = {
    grace: KILL_GRACE,
    http: stopRequestsOf(payload, ports, noteLoss),
    finalize: hasFinal ? seconds(task.finalization_wait) : undefined,
  };
  return { ...commands, shell: 'bash', templates, env: PROFILE, healthCheck, stop, announce };
}

function commandsOf(task: Payload['task'], bind: Bind, noteLoss: NoteLoss): Fields {
  const earlier = new Map<string, string[]>();
  for (const { order } of task.constraints) {
    for (const [i, name] of order.slice(1).entries())
      ensure(earlier, name, () => []).push(order[i]!);
  }
  const processes = task.processes.map((process) => {
    const { name, daemon, logger } = process;
    if (logger && (logger.destination !== 'file' || logger.mode !== 'standard')) {
      noteLoss(
        `the logger of ${name}: all output is kept in files and rotated; logs.max bounds it`,
      );
    }
    const delay = period(process.min_duration);
    const maxFailures = failureLimit(process.max_failures);
    return {
      name,
      command: bind(process.cmdline),
      after: unlessEmpty(inOrder(earlier.get(name) ?? [])),
      daemon: daemon || undefined,
      ephemeral: process.ephemeral || undefined,
      final: process.final || undefined,
      maxFailures,
      backoff: daemon || maxFailures ? { initial: delay, max: delay } : undefined,
    };
  });
  const maxFailedProcesses = failureLimit(task.max_failures);
  const [only, ...others] = processes;
  const isPlain = only && !(only.after || only.backoff || only.ephemeral || only.final);
  if (isPlain && others.length === 0 && !maxFailedProcesses) return { command: only.command };
  return {
    processes: inRunningOrder(processes),
    maxFailedProcesses,
    maxConcurrentProcesses: task.max_concurrency || undefined,
  };
}

type Process = NonNullable<JobInput['processes']>[number];

/** Clients list combined tasks' processes in hash order, which must not count as a change. */
function inRunningOrder(processes: readonly Process[]): Process[] {
  const named = new Map(processes.map((process) => [process.name, process]));
  // A name that is used twice is left for the job's schema to report.
  if (named.size < processes.length) return [...processes];
  const ordered: Process[] = [];
  const add = (name: string): void => {
    const process = named.get(name);
    if (!process) return;
    named.delete(name);
    for (const before of process.after ?? []) add(before);
    ordered.push(process);
  };
  for (const name of inOrder([...named.keys()])) add(name);
  const rank = ({ final, ephemeral }: Process): number => (final ? 2 : ephemeral ? 1 : 0);
  return ordered.sort((a, b) => rank(a) - rank(b));
}

function healthCheckOf(
  { health_check_config: config }: Payload,
  ports: Ports,
  bind: Bind,
  noteLoss: NoteLoss,
): JobInput['healthCheck'] {
  const { interval_secs: interval, health_checker: checker } = config;
  const pace = {
    interval: period(interval),
    timeout: period(config.timeout_secs),
    successes: Math.max(config.min_consecutive_successes, 1),
    failures: config.max_consecutive_failures + 1,
    // Thermos rounded the grace period up to a whole number of checks.
    grace: seconds(Math.ceil(config.initial_interval_secs / interval) * interval),
  };
  if (checker.shell) return { command: bind(checker.shell.shell_command), ...pace };

  const {
    endpoint,
    expected_response: body,
    expected_response_code: code,
  } = checker.http ?? config;
  const port = ports.find('health');
  if (typeof port === 'string') {
    return {
      port,
      path: urlPath(endpoint),
      status: code || undefined,
      body: body || undefined,
      ...pace,
    };
  }
  if (port !== undefined)
    noteLoss(`the health check on the fixed port ${port}: use a command check`);
  // Every job has the default check, so only a different one shows that the user wanted a check.
  else if (endpoint !== '/health' || body !== 'ok' || code) {
    noteLoss(`the health check of ${endpoint}: no port or alias is named health`);
  }
  return undefined;
}

function stopRequestsOf(
  { lifecycle: { http } }: Payload,
  ports: Ports,
  noteLoss: NoteLoss,
): NonNullable<JobInput['stop']>['http'] {
  const port = http && ports.find(http.port);
  if (typeof port === 'number') noteLoss(`the lifecycle requests to the fixed port ${port}`);
  if (!http || typeof port !== 'string') return undefined;
  const request = (endpoint: string, wait: number) => ({
    port,
    path: urlPath(endpoint),
    wait: seconds(wait),
  });
  return [
    request(http.graceful_shutdown_endpoint, http.graceful_shutdown_wait_secs),
    request(http.shutdown_endpoint, http.shutdown_wait_secs),
  ];
}
