/** How much of a log the console keeps on the page. */

const LINES = 1000;
const CHARACTERS = 250_000;
const LEAST_LINES = 20;

/** For each of a log's processes. */
export const tailFor = (processes: readonly string[]): number =>
  Math.max(LEAST_LINES, Math.floor(LINES / Math.max(1, processes.length)));

/**
 * The last lines of each process, in their order, so that one that writes much pushes no other out.
 * With several, each line starts with its process's name.
 */
export function endOf(text: string, processes: readonly string[]): string {
  const width = Math.max(...processes.map(({ length }) => length));
  const labelLength = processes.length > 1 ? width + ' | '.length : 0;
  const share = {
    lines: tailFor(processes),
    characters: Math.floor(CHARACTERS / Math.max(1, processes.length)),
  };
  const left = new Map<string, typeof share>();
  const kept: string[] = [];
  for (const line of text.split(/(?<=\n)/).reverse()) {
    const label = line.slice(0, labelLength);
    const { lines, characters } = left.get(label) ?? share;
    if (lines <= 0 || characters <= 0) continue;
    const fits = line.length - label.length <= characters;
    kept.push(fits ? line : `${label}…${line.slice(-characters)}`);
    left.set(label, { lines: lines - 1, characters: characters - line.length });
  }
  return kept.reverse().join('');
}
