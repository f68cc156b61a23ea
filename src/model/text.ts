import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

/** What `textOf` leaves where the bytes were in another encoding. */
export const UNDECODED = /[\0\ufffd]/;
export const NOT_TEXT = 'not UTF-8 text; save the file as UTF-8';

/** A file's text, with lines that end in `\n`. It is UTF-8, unless a byte order mark says UTF-16. */
export function textOf(bytes: Uint8Array): string {
  return legacyHookDecode(bytes, 'utf-8').replace(/\r\n?/g, '\n');
}
