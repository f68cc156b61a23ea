/** Why a master would turn down a framework or a task. Each gives undefined if it would not. */
import { isDeepStrictEqual } from 'node:util';
import { contains, only, type Pool, poolOf } from './pool.ts';
import type { ExecutorInfo, FrameworkInfo, Resource, TaskInfo } from './wire.ts';

export const can = ({ capabilities }: FrameworkInfo, capability: string) =>
  capabilities.some(({ type }) => type === capability);

export const rolesOf = (info: FrameworkInfo) =>
  can(info, 'MULTI_ROLE') ? info.roles : [info.role ?? '*'];

export function frameworkFault(info: FrameworkInfo, before?: FrameworkInfo): string | undefined {
  if (can(info, 'MULTI_ROLE') ? info.role !== undefined : info.roles.length > 0) {
    return "'FrameworkInfo.roles' is for MULTI_ROLE frameworks, and 'role' for the others";
  }
  const roles = rolesOf(info);
  if (new Set(roles).size < roles.length) return "'FrameworkInfo.roles' contains duplicate items";
  const isBad = (part: string) => /^(|\.|\.\.|\*|-.*)$|[\s\\\p{Cc}]/u.test(part);
  const bad = roles.find((role) => role !== '*' && role.split('/').some(isBad));
  if (bad !== undefined) return `Role '${bad}' is invalid`;
  const fixed = ['user', 'checkpoint', 'principal'] as const;
  const changed = before && fixed.find((field) => info[field] !== before[field]);
  return changed && `Changing the framework's ${changed} is not allowed`;
}

function idFault(what: string, id: string): string | undefined {
  const isBad = Buffer.byteLength(id) > 255 || /^\.{0,2}$|[/\\\p{Cc}]/u.test(id);
  return isBad ? `${what} ID '${id}' is invalid` : undefined;
}

function resourceFault(resource: Resource, role: string): string | undefined {
  const { name, type, scalar, ranges, allocation_info: allocation } = resource;
  if (allocation && allocation.role !== role) return `${name} is not allocated to ${role}`;
  if (resource.reservation && (resource.role ?? '*') === '*') return '"*" cannot be reserved';
  if (type === 'SCALAR' && scalar && !ranges) {
    if (scalar.value < 0) return `Invalid scalar resource ${name}: value < 0`;
    const isFraction = name === 'gpus' && !Number.isInteger(scalar.value);
    return isFraction ? "The 'gpus' resource must be an unsigned integer" : undefined;
  }
  if (type !== 'RANGES' || !ranges || scalar) return `Invalid ${type} resource ${name}`;
  const sorted = [...ranges.range].sort((a, b) => a.begin - b.begin);
  const isBad = sorted.some(
    ({ begin, end }, i) => begin > end || begin <= (sorted[i - 1]?.end ?? -1),
  );
  return isBad ? `Invalid ranges resource ${name}: inverted or overlapping ranges` : undefined;
}

function executorFault(executor: ExecutorInfo, { frameworkId, running }: SlotOptions) {
  if (!executor.command) return "'ExecutorInfo.command' must be set";
  if ((executor.type ?? 'CUSTOM') !== 'CUSTOM') return "'ExecutorInfo.type' must be 'CUSTOM'";
  if ((executor.framework_id?.value ?? frameworkId) !== frameworkId) {
    return 'ExecutorInfo has an invalid FrameworkID';
  }
  if ((executor.shutdown_grace_period?.nanoseconds ?? 0) < 0) {
    return "ExecutorInfo's 'shutdown_grace_period' must be non-negative";
  }
  if (running && !isDeepStrictEqual(running, executor)) {
    return 'ExecutorInfo is not compatible with existing ExecutorInfo with same ExecutorID';
  }
  return idFault('Executor', executor.executor_id.value);
}

interface SlotOptions {
  readonly frameworkId: string;
  readonly agentId: string;
  readonly role: string;
  /** Of the offers, after the call's earlier tasks. */
  readonly left: Pool;
  readonly isIdTaken: boolean;
  /** The agent's executor of the same id. */
  readonly running?: ExecutorInfo;
}

export function costOf({ resources, executor }: TaskInfo, running?: ExecutorInfo): Pool {
  return poolOf([...resources, ...(executor && !running ? executor.resources : [])]);
}

export function taskFault(task: TaskInfo, given: SlotOptions): string | undefined {
  const { executor, command, resources } = task;
  if (given.isIdTaken) return `Task has duplicate ID: ${task.task_id.value}`;
  if (task.agent_id.value !== given.agentId) return 'Task uses invalid agent';
  if (!executor === !command) {
    return 'Task should have at least one (but not both) of CommandInfo or ExecutorInfo present';
  }
  if ((task.kill_policy?.grace_period?.nanoseconds ?? 0) < 0) {
    return "Task's 'kill_policy.grace_period' must be non-negative";
  }
  const all = [...resources, ...(executor?.resources ?? [])];
  const fault =
    idFault('Task', task.task_id.value) ??
    all.map((each) => resourceFault(each, given.role)).find(Boolean) ??
    (executor && executorFault(executor, given));
  if (fault) return fault;
  if (poolOf(resources).size === 0) return 'Task uses no resources';

  const mixed = all.find((a) => all.some((b) => a.name === b.name && a.revocable && !b.revocable));
  if (mixed) return `Cannot use both revocable and non-revocable '${mixed.name}' at the same time`;
  const executors = poolOf(executor?.resources ?? []);
  const ports = [...only(poolOf(resources), ({ ranges }) => ranges)];
  if (ports.some(([kind, mask]) => mask & (executors.get(kind) ?? 0n))) {
    return 'Task and its executor use the same port';
  }
  return contains(given.left, costOf(task, given.running))
    ? undefined
    : 'Total resources required by task and its executor is more than available';
}
