/** JSON is parsed as YAML, which would take a `//` comment for part of a name or of a value. */
import type { Fault } from './faults.ts';

const STRING_OR_COMMENT = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|\/\/.*|\/\*[^]*?(?:\*\/|$)/g;

const isString = (token: string): boolean => token.startsWith('"');

/** Judged by content, since a pipe has no file extension. */
function isJsonWithoutComments(text: string): boolean {
  try {
    JSON.parse(text.replace(STRING_OR_COMMENT, (token) => (isString(token) ? token : ' ')));
    return true;
  } catch {
    return false;
  }
}

/** The first comment of a file that is JSON. */
export function commentInJson(file: string, text: string): Fault | undefined {
  if (!/\.jsonc?$/i.test(file) && !isJsonWithoutComments(text)) return undefined;
  for (const { 0: token, index } of text.matchAll(STRING_OR_COMMENT)) {
    if (isString(token)) continue;
    const message = `JSON has no ${token.slice(0, 2)} comments; remove them, or use YAML and #`;
    return { file, line: text.slice(0, index).split('\n').length, path: [], message };
  }
  return undefined;
}
