/** What a task is told about where it runs, which is the same on every driver. */

import { type HostSpec, jobKeyOf } from '../model/job.ts';
import { portVariable } from '../model/job-fields.ts';
import { TEMPLATE } from '../model/processes.ts';

/** What the scheduler chose for one task. */
export interface Assignment {
  readonly taskId: string;
  readonly instance: number;
  readonly host: string;
  /** The id of the cluster, under an agent. */
  readonly cluster?: string;
  readonly spec: HostSpec;
  /** One for each name in the spec's `ports`. */
  readonly ports: readonly number[];
  readonly gpus: readonly number[];
  readonly revocable: boolean;
  /** The role's own user id. */
  readonly uid?: number;
}

export function variablesOf({
  spec,
  instance,
  taskId,
  host,
  ports,
}: Assignment): Record<string, string> {
  return {
    BOREAL_JOB: jobKeyOf(spec),
    BOREAL_INSTANCE: String(instance),
    BOREAL_TASK_ID: taskId,
    BOREAL_HOST: host,
    ...Object.fromEntries(spec.ports.map((port, i) => [portVariable(port), String(ports[i])])),
  };
}

export function portOf({ spec, ports }: Assignment, name: string): number {
  return ports[spec.ports.indexOf(name)] ?? 0;
}

export function inShell(text: string, task: Assignment): string[] {
  const { shell, templates } = task.spec;
  const variables = templates ? variablesOf(task) : {};
  const filled = text.replace(TEMPLATE, (whole, name: string) => variables[name] ?? whole);
  return [shell === 'bash' ? 'bash' : '/bin/sh', '-c', '--', filled];
}
