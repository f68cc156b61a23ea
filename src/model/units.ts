import { z } from 'zod';
import { DAY, HOUR, MINUTE, SECOND } from './clock.ts';

/** In bytes. */
export const MIB = 2 ** 20;

/** A whole number, or what is wrong with the text and how to fix it. */
type Parsed = number | { readonly mistake: string };

const MIB_PER_UNIT: Readonly<Record<string, number>> = {
  '': 2 ** -20,
  k: 2 ** -10,
  m: 1,
  g: 2 ** 10,
  t: 2 ** 20,
  p: 2 ** 30,
};
const MS_PER_UNIT: Readonly<Record<string, number>> = {
  d: DAY,
  h: HOUR,
  m: MINUTE,
  s: SECOND,
  ms: 1,
};

/** In lower case only, since `1M` may mean a month. */
const TIME_WORDS: readonly (readonly [RegExp, number])[] = [
  [/^(w|weeks?)$/, 7 * DAY],
  [/^(d|days?)$/, DAY],
  [/^(h|hrs?|hours?)$/, HOUR],
  [/^(m|mins?|minutes?)$/, MINUTE],
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^ms$/, 1],
];

/** Keeps every sum over a cluster within the integers that a double holds exactly. */
const MAX_AMOUNT = 2 ** 40;
const MAX_DURATION_MS = 3650 * DAY;

/** Guesses the unit of a bare number from its magnitude: tools count in bytes, MiB or GiB. */
function likelySize(amount: string): string {
  const number = Number(amount);
  if (number >= 1e6) return `${formatSize(Math.ceil(number / MIB))} (${amount} bytes)`;
  return number <= 64 ? `${amount}GiB or ${amount}MiB` : `${amount}MiB`;
}

function parseSize(typed: string | number): Parsed {
  const text = String(typed).trim();
  if (text === '0') return 0;
  const [, amount, prefix = '', bytes] = /^(\d*\.?\d+)\s?(?:([kmgtp])i?)?(b)?$/i.exec(text) ?? [];
  if (amount === undefined) {
    return { mistake: `${JSON.stringify(typed)} is not a size; write it like 512MiB or 1.5GiB` };
  }
  if (prefix === '' && bytes === undefined) {
    return { mistake: `a size needs a unit; did you mean ${likelySize(amount)}?` };
  }
  const mib = Math.ceil(Number(amount) * (MIB_PER_UNIT[prefix.toLowerCase()] ?? 1));
  return mib <= MAX_AMOUNT ? mib : { mistake: `${text} is too large; the limit is 1024PiB` };
}

export function formatSize(mib: number): string {
  if (mib >= 2 ** 20 && mib % 2 ** 18 === 0) return `${mib / 2 ** 20}TiB`;
  if (mib >= 2 ** 10 && mib % 2 ** 8 === 0) return `${mib / 2 ** 10}GiB`;
  return `${mib}MiB`;
}

function parseDuration(typed: string | number): Parsed {
  const text = String(typed).trim();
  if (text === '0') return 0;
  if (/^\d+(\.\d+)?$/.test(text)) {
    const meant = /^\d+000$/.test(text) ? `${text}ms or ${text}s` : `${text}s`;
    return { mistake: `a duration needs a unit; did you mean ${meant}?` };
  }
  let ms = 0;
  for (const part of text.split(/(?<=[a-z])\s?(?=\d)/)) {
    const [, amount, word = ''] = /^(\d*\.?\d+)\s?([a-z]+)$/.exec(part) ?? [];
    const unit = TIME_WORDS.find(([pattern]) => pattern.test(word))?.[1];
    if (unit === undefined) {
      return { mistake: `${JSON.stringify(typed)} is not a duration; write it like 30s or 1h30m` };
    }
    ms += Number(amount) * unit;
  }
  if (ms > 0 && ms < 1) return { mistake: `${text} is finer than a millisecond; give 1ms or more` };
  return ms <= MAX_DURATION_MS
    ? Math.round(ms)
    : { mistake: `${text} is too long; the limit is 3650d` };
}

export function formatDuration(ms: number): string {
  let text = '';
  let left = Math.round(ms);
  for (const [unit, size] of Object.entries(MS_PER_UNIT)) {
    if (left >= size) text += `${Math.floor(left / size)}${unit}`;
    left %= size;
  }
  return text || '0s';
}

function parseThousandths(typed: string | number): Parsed {
  const [, amount, milli] = /^(\d*\.?\d+)\s?(m)?$/.exec(String(typed).trim()) ?? [];
  if (amount === undefined) {
    return { mistake: `${JSON.stringify(typed)} is not an amount; write it like 2, 0.5 or 500m` };
  }
  const exact = Number(amount) * (milli ? 1 : 1000);
  const whole = Math.round(exact);
  if (whole > MAX_AMOUNT) return { mistake: `${typed} is too large; the limit is 1000000000` };
  return Math.abs(exact - whole) < 1e-3
    ? whole
    : { mistake: `${typed} is finer than a thousandth; did you mean ${Math.ceil(exact) / 1000}?` };
}

/** Reads what people type into a whole number, and writes it back the same way. */
function quantity(
  example: string,
  parse: (typed: string | number) => Parsed,
  format: (amount: number) => string | number,
): z.ZodCodec<z.ZodType<string | number, string | number>, z.ZodNumber> {
  const written = z.union(
    [z.string().max(40, `is too long; write it like ${example}`), z.number()],
    { error: `write it like ${example}` },
  );
  return z.codec(written, z.number(), {
    decode: (typed, context) => {
      const parsed = parse(typed);
      if (typeof parsed === 'number') return parsed;
      context.issues.push({ code: 'custom', message: parsed.mistake, input: typed });
      return z.NEVER;
    },
    encode: format,
  });
}

/** `1.5GiB` to MiB, rounded up. M, MB, Mi and MiB all mean 2^20 bytes. */
export const size = quantity('512MiB or 1.5GiB', parseSize, formatSize);
/** `1h30m` to milliseconds. */
export const duration = quantity('30s or 1h30m', parseDuration, formatDuration);
/** `0.5` or `500m` to thousandths of a core or of a GPU. */
export const thousandths = quantity('2, 0.5 or 500m', parseThousandths, (n) => n / 1000);
