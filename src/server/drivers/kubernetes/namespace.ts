/** In another namespace Boreal would find none of its pods, and start every task a second time. */
import type { Records } from '../../../scheduler/index.ts';

const NOTE = 'kubernetes.namespace';

/** Notes where the pods are from now on, or gives the reason why that cannot change yet. */
export function claimNamespace(records: Records, namespace: string): string | undefined {
  const earlier = records.note(NOTE);
  if (earlier === namespace) return undefined;
  if (earlier && records.hosts().some(({ name }) => records.tasksOn(name).length > 0)) {
    return `Boreal's tasks run in the namespace ${earlier}, not ${namespace}; set kubernetes.namespace back, and stop every job before you change it.`;
  }
  // It is committed ahead of any launch, and a commit that fails ends the term.
  records.keep(NOTE, namespace).catch(() => {});
  return undefined;
}
