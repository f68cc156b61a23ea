/** Every driver's table of fields. These load no engine's client, so the CLI and the manual read them too. */
import type { Mistake } from '../../model/errors.ts';
import type { DriverName } from '../../model/host.ts';
import type { TaskSpec } from '../../model/job.ts';
import * as agents from './agents/fields.ts';
import * as kubernetes from './kubernetes/fields.ts';
import type { KubernetesSettings } from './kubernetes/settings.ts';
import * as mesos from './mesos/fields.ts';
import type { AnyTable } from './support.ts';

interface DriverFields {
  readonly FIELDS: AnyTable;
  readonly objectionsTo: (spec: TaskSpec, settings?: KubernetesSettings) => Mistake[];
}

export const DRIVER_FIELDS: Readonly<Record<DriverName, DriverFields>> = {
  agents,
  kubernetes,
  mesos,
};
