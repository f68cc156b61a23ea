/**
 * Parses long JSON a piece at a time. Within the bounds on a body, one call of `JSON.parse` can
 * still take over 100 ms, as for a list of many short strings.
 */
import {
  CLOSE_LIST,
  CLOSE_OBJECT,
  BACKSLASH,
  COMMA,
  OPEN_LIST,
  OPEN_OBJECT,
  QUOTE,
} from './json-bounds.ts';

const PIECE_LENGTH = 64 * 1024;

type Parse = (json: string) => unknown;

/** A list or an object whose end has not been reached. */
interface Open {
  readonly at: number;
  /** Where its members begin that have yet to be parsed, and where the latest of those does. */
  restAt: number;
  memberAt: number;
  /** The members that have been parsed. A short one has none, and is parsed with what holds it. */
  readonly pieces: object[];
  /** The value of its latest member, if that was parsed in pieces. */
  long?: { readonly at: number; readonly end: number; readonly value: unknown };
}

const openAt = (at: number): Open => ({ at, restAt: at + 1, memberAt: at + 1, pieces: [] });

/** Gives or throws what `parse` would, and yields after each piece. Check the bounds first. */
export function* parseInPieces(
  json: string,
  parse: Parse = JSON.parse,
  pieceLength = PIECE_LENGTH,
): Generator<void, unknown, void> {
  if (json.length <= pieceLength) return parse(json);
  const fail = (): never => parse('?') as never;
  const outer: Open[] = [];
  let open = openAt(-1);
  const isList = (): boolean => json.charCodeAt(open.at) === OPEN_LIST;

  /** The latest member, with a stand-in for its long value. */
  const memberTo = (end: number, long: NonNullable<Open['long']>): string =>
    `${json.slice(open.memberAt, long.at)} null ${json.slice(long.end, end)}`;

  function addPiece(members: string, mayBeEmpty = false): object {
    if (!mayBeEmpty && members.trim() === '') fail();
    const piece = parse(isList() ? `[${members}]` : `{${members}}`) as object;
    open.pieces.push(piece);
    return piece;
  }

  function parseTo(end: number, isLast: boolean): void {
    const { long, restAt, memberAt, pieces } = open;
    if (long) {
      if (restAt < memberAt) addPiece(json.slice(restAt, memberAt - 1));
      const piece = addPiece(memberTo(end, long));
      Object.defineProperty(piece, Object.keys(piece)[0]!, { value: long.value });
    } else addPiece(json.slice(restAt, end), isLast && pieces.length === 0);
    open.restAt = end + 1;
    open.long = undefined;
  }

  for (let i = 0, inString = false; i < json.length; i++) {
    const code = json.charCodeAt(i);
    if (code === QUOTE) inString = !inString;
    else if (inString) i += code === BACKSLASH ? 1 : 0;
    else if (code === OPEN_LIST || code === OPEN_OBJECT) {
      if (open.long) fail();
      outer.push(open);
      open = openAt(i);
    } else if (code === COMMA || code === CLOSE_LIST || code === CLOSE_OBJECT) {
      if (outer.length === 0) fail();
      const isLast = code !== COMMA;
      if (open.long || i - open.restAt > pieceLength || (isLast && open.pieces.length > 0)) {
        parseTo(i, isLast);
        yield;
      }
      open.memberAt = i + 1;
      if (!isLast) continue;
      if (isList() !== (code === CLOSE_LIST)) fail();
      const { at, pieces } = open;
      const long = pieces.length > 0 ? { at, end: i + 1, value: joined(pieces) } : undefined;
      open = outer.pop()!;
      open.long = long;
    }
  }
  if (outer.length > 0) fail();
  if (!open.long) return parse(json);
  parse(memberTo(json.length, open.long));
  return open.long.value;
}

function joined(pieces: readonly object[]): unknown {
  if (Array.isArray(pieces[0])) return ([] as unknown[]).concat(...pieces);
  return Object.fromEntries(pieces.flatMap((piece) => Object.entries(piece)));
}
