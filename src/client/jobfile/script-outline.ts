/** Finds where the fields of a program's jobs are written, while jiti's Babel compiles it. */

export interface Outline {
  readonly line?: number;
  /** By the name of a field, or the index in a list. */
  readonly parts?: ReadonlyMap<string, Outline>;
}

/** The little of Babel's syntax tree that is read here. */
interface Syntax {
  readonly type: string;
  readonly loc?: { readonly start: { readonly line: number } };
  readonly name?: string;
  readonly computed?: boolean;
  readonly key?: { readonly name?: string; readonly value?: unknown };
  readonly value?: Syntax;
  readonly properties?: readonly Syntax[];
  readonly elements?: readonly (Syntax | null)[];
  readonly callee?: Syntax;
  readonly arguments?: readonly Syntax[];
}

function outlineOf(node: Syntax | null | undefined, line = node?.loc?.start.line): Outline {
  const parts = new Map<string, Outline>();
  for (const { key, computed, value, loc } of node?.properties ?? []) {
    // A spread or a computed name may replace any field before it.
    if (!key || computed) parts.clear();
    else parts.set(key.name ?? String(key.value), outlineOf(value, loc?.start.line));
  }
  for (const [i, item] of (node?.elements ?? []).entries()) {
    if (!item || item.type === 'SpreadElement') break;
    parts.set(String(i), outlineOf(item));
  }
  return { line, parts };
}

/** A Babel plugin that changes nothing. It notes each `defineJob` call under its line. */
export function outlining(calls: Map<number, Outline>): object {
  function CallExpression({ node }: { node: Syntax }): void {
    const line = node.loc?.start.line;
    if (node.callee?.name !== 'defineJob' || !line) return;
    // Two calls on one line cannot be told apart when they run.
    calls.set(line, calls.has(line) ? { line } : outlineOf(node.arguments?.[0], line));
  }
  let programs = 0;
  // A walk of its own, before other plugins rename the calls. Later programs are the file's imports.
  function Program(program: { traverse(visitor: object): void }): void {
    if (programs++ === 0) program.traverse({ CallExpression });
  }
  return { visitor: { Program } };
}
