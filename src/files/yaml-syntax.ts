import { Composer, CST, type Document, Lexer, LineCounter, Parser, type YAMLError } from 'yaml';
import { type Fault, refusalOf } from './faults.ts';
import { commentInJson } from './json-comments.ts';

export const MAX_DEPTH = 32;
/** Keys and values in one file, counting what an alias stands for each time it is used. */
export const MAX_VALUES = 200_000;

export const TOO_DEEP = `nested more than ${MAX_DEPTH} levels deep; flatten it`;
export const TOO_MANY = `more than ${MAX_VALUES} keys and values, with aliases expanded; split the file`;

export const NO_BREAK_SPACE = 'this line holds a no-break space; type a plain one';
export const SLASH_COMMENT = 'a comment starts with #, not with a slash';

const TAG = 'a value that starts with ! or & needs quotes';
const COLON = 'a value that holds ": " needs quotes; if this is a field, check its indentation';
const FIXES: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'YAML allows no tab in indentation; use spaces',
  BLOCK_AS_IMPLICIT_KEY: COLON,
  MULTILINE_IMPLICIT_KEY: 'expected "field: value"; check for a missing colon, or space after it',
  TAG_RESOLVE_FAILED: TAG,
  BAD_SCALAR_START: 'a value that starts with this character needs quotes',
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts an escape; double it or use single quotes',
};

/**
 * Characters that come in with pasted text. The YAML parser's own errors for them would mislead.
 */
const PASTED: readonly (readonly [RegExp, string])[] = [
  [/^```/, 'this is a Markdown fence; remove the ``` lines'],
  [/(^|\s)\/[/*]/, SLASH_COMMENT],
  [/\u00a0/, NO_BREAK_SPACE],
];

function fixFor({ code, message, pos: [offset] }: YAMLError, text: string): string {
  const [line = ''] = text.slice(text.lastIndexOf('\n', offset - 1) + 1).split('\n', 1);
  const pasted = PASTED.find(([pattern]) => pattern.test(line))?.[1];
  return pasted ?? FIXES[code] ?? (message.startsWith('Tags and anchors') ? TAG : message);
}

export interface Syntax {
  readonly documents: Document.Parsed[];
  readonly lineAt: (offset: number) => number;
}

/** Lexing alone is many times quicker than parsing. Commas and dashes stand in for empty values. */
function hasTooManyValues(text: string): boolean {
  let values = 0;
  let separators = 0;
  for (const lexeme of new Lexer().lex(text)) {
    if (lexeme === CST.SCALAR || '"\'*'.includes(lexeme[0] ?? ' ')) values++;
    else if (lexeme === ',' || lexeme === '-' || lexeme === '---') separators++;
    if (values > MAX_VALUES || separators > MAX_VALUES) return true;
  }
  return false;
}

/** Feeds the parser by hand, so that a file nested too deep is refused before it is built. */
function* tokensOf(file: string, text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document and the scalar being read.
    if (parser.stack.length > MAX_DEPTH + 2) {
      const { line } = lines.linePos(parser.offset);
      throw refusalOf([{ file, line, path: [], message: TOO_DEEP }]);
    }
  }
  yield* parser.end();
}

/** Parses YAML, and so JSON too. Throws if the text is not well formed. */
export function parseSyntax(file: string, text: string): Syntax {
  const comment = commentInJson(file, text);
  if (comment) throw refusalOf([comment]);
  if (hasTooManyValues(text)) throw refusalOf([{ file, path: [], message: TOO_MANY }]);
  const lines = new LineCounter();
  const lineAt = (offset: number): number => lines.linePos(offset).line;
  const composer = new Composer({ uniqueKeys: false });
  const documents = [...composer.compose(tokensOf(file, text, lines), true, text.length)];
  const faults = documents.flatMap(({ errors }): Fault[] =>
    // Further errors in a document are mostly caused by its first.
    errors.slice(0, 1).map((error) => ({
      file,
      line: lineAt(error.pos[0]),
      path: [],
      message: fixFor(error, text),
    })),
  );
  if (faults.length > 0) throw refusalOf(faults);
  return { documents, lineAt };
}
