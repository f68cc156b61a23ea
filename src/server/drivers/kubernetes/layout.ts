/** Which container each of a task's processes becomes. */
import { type ProcessSpec, processesOf, type Workload } from '../../../model/processes.ts';

export interface Layout {
  /** Init containers, in order. The ephemeral ones among them stay, as sidecars. */
  readonly first: readonly ProcessSpec[];
  /** Ordinary containers, which start together once the init containers have finished. */
  readonly together: readonly ProcessSpec[];
  /** Those of `together` that wait for another of them, which a pod cannot express. */
  readonly tangled: readonly ProcessSpec[];
}

export function layoutOf(workload: Workload): Layout {
  const all = processesOf(workload).filter(({ final }) => !final);
  let together = all.filter(({ ephemeral }) => !ephemeral);
  let sidecars = all.filter(({ ephemeral }) => ephemeral);
  const first: ProcessSpec[] = [];
  const isFree = ({ after = [] }: ProcessSpec): boolean =>
    after.every((name) => first.some((earlier) => earlier.name === name));
  for (;;) {
    first.push(...sidecars.filter(isFree));
    sidecars = sidecars.filter((sidecar) => !first.includes(sidecar));
    // With no cycles, if only one process waits for nothing, all the rest wait for it.
    const [only, ...others] = together.filter(isFree);
    if (!only || others.length > 0 || together.length === 1) break;
    first.push(only);
    together = together.filter((process) => process !== only);
  }
  return { first, together, tangled: [...together.filter((each) => !isFree(each)), ...sidecars] };
}
