import { z } from 'zod';

const FIX = 'give an IANA name, such as Europe/Paris or UTC';

/**
 * Abbreviations are ambiguous: BST is Britain's or Bangladesh's, and CET may or may not have summer
 * time. Intl just picks one.
 */
const ABBREVIATION = /^(?!GMT|UCT)[A-Z]{2}T$/i;

/** Several times the longest name. The runtime is slow to refuse a very long one. */
const MAX_NAME_LENGTH = 255;

function isKnown(timeZone: string): boolean {
  try {
    // An offset is refused although newer runtimes take it, so that every server reads a job alike.
    return /^[A-Za-z]/.test(timeZone) && Boolean(new Intl.DateTimeFormat('en', { timeZone }));
  } catch {
    return false;
  }
}

function mistakeIn(name: string): string | undefined {
  if (name.length > MAX_NAME_LENGTH || !isKnown(name)) return `is not a time zone; ${FIX}`;
  return ABBREVIATION.test(name)
    ? `${name} is an abbreviation, and can mean more than one time; ${FIX}`
    : undefined;
}

/** Checked only on the way in: a stored job is written out with whatever zone it has. */
export const timeZone = z.codec(z.string('must be a name, such as Europe/Paris'), z.string(), {
  decode: (name, context) => {
    const message = mistakeIn(name);
    if (message) context.issues.push({ code: 'custom', message, input: name });
    return name;
  },
  encode: (name) => name,
});
