/** Control characters other than tab and newline, and the marks that reverse text. */
const UNSAFE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Escapes terminal control characters. The escapes are JSON's, so JSON stays valid. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The same for what a program wrote, whose colours and line ends are dropped rather than shown. */
export function printableOutput(text: string): string {
  // oxlint-disable-next-line no-control-regex
  return printable(text.replace(/\x1b\[[\d;]*m|\r(?=\n)/g, ''));
}

/** A copy of JSON data in which every key and string is printable. */
export function printableData<T>(data: T): T {
  const clean = (value: unknown): unknown => {
    if (typeof value === 'string') return printableOutput(value);
    if (Array.isArray(value)) return value.map(clean);
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([k, v]) => [printable(k), clean(v)]));
  };
  return clean(data) as T;
}
