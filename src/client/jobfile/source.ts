import type { Tree } from '../../files/tree.ts';

/** One job of a file, not yet checked. */
export interface Source {
  readonly file: string;
  readonly tree: Tree;
  /** Of an Aurora job: its key, with the cluster. */
  readonly key?: string;
  /** Of an Aurora job: what could not be carried over. */
  readonly losses?: readonly string[];
}
