import { z } from 'zod';
import { fields } from './schema.ts';

/** A host's attributes: each name has a set of values. */
export type Attributes = Readonly<Record<string, readonly string[]>>;

/** What a task asks of one attribute. Every part that is given must hold. */
export interface Constraint {
  readonly in?: string[];
  readonly notIn?: string[];
  /** The most tasks of the job on hosts that share a value. */
  readonly limit?: number;
}

export type Constraints = Readonly<Record<string, Constraint>>;

/** The attribute under which a host lists its features, so that they are matched like any other. */
export const FEATURES = 'features';

const MAX_CONSTRAINTS = 32;
const MAX_VALUES = 1000;
const TOO_MANY = `give at most ${MAX_CONSTRAINTS} constraints`;

export const attributeName = z
  .string()
  .regex(/^[A-Za-z0-9][\w./-]{0,127}$/, 'a name is 1 to 128 letters, digits and _ . / -');

export const attributeValue = z
  .string({ error: 'must be text; put it in quotes' })
  .min(1, { error: 'a value cannot be empty', abort: true })
  .max(255, { error: 'a value is at most 255 characters', abort: true });

/** Own properties only: an attribute may be called `constructor`. */
export function valuesOf(attributes: Attributes, name: string): readonly string[] {
  return (Object.hasOwn(attributes, name) && attributes[name]) || [];
}

const values = z
  .array(attributeValue, 'must be a list, such as [a, b]')
  .max(MAX_VALUES, `give at most ${MAX_VALUES} values`);
const longForm = fields({
  in: values.optional(),
  notIn: values.optional(),
  limit: z.int('a limit is a whole number').min(1, 'a limit must be 1 or more').optional(),
}).refine(
  (given) => given.in?.length || given.notIn?.length || given.limit !== undefined,
  'this constraint asks for nothing; give in, notIn or limit',
);

/** `ssd, nvme`. A host's values and a job's are split alike, or they would never match. */
export const valuesIn = (text: string, most = MAX_VALUES): string[] =>
  text.split(',', most + 1).map((value) => value.trim());

function fromShortForm(text: string): Constraint {
  const limit = /^limit\s*:(.*)$/.exec(text)?.[1];
  if (limit !== undefined) return { limit: Number(limit) };
  const all = valuesIn(text.replace(/^!/, ''));
  // Keep only the first empty value, so that a row of commas is reported as one mistake.
  const listed = all.includes('') ? all.slice(0, all.indexOf('') + 1) : all;
  return text.startsWith('!') ? { notIn: listed } : { in: listed };
}

/** The short form (`a,b`, `!a,b` or `limit:1`), if it can express the whole constraint. */
export function toShortForm(constraint: Constraint): string | Constraint {
  const { in: anyOf = [], notIn = [], limit } = constraint;
  const forms = [
    ...(anyOf.length > 0 ? [anyOf.join(',')] : []),
    ...(notIn.length > 0 ? [`!${notIn.join(',')}`] : []),
    ...(limit === undefined ? [] : [`limit:${limit}`]),
  ];
  const plain = [...anyOf, ...notIn].every((value) => /^[\w*./-]+$/.test(value));
  return forms.length === 1 && plain && forms[0] ? forms[0] : constraint;
}

const written = z.union([z.string(), z.looseObject({})], {
  error: 'write it as "a,b", "!a,b", "limit:1" or { in, notIn, limit }',
});

const constraint = z.codec(written, longForm, {
  decode: (given) => (typeof given === 'string' ? fromShortForm(given) : given),
  encode: (given) => {
    const short = toShortForm(given);
    return typeof short === 'string' ? short : { ...short };
  },
});

export const constraintsSchema = z
  .record(attributeName, constraint, 'must be attributes with values, such as { disk: ssd }')
  .refine((all) => !tooManyConstraints(all), TOO_MANY);

/** Checked before parsing, because a short text can expand to a thousand values. */
export function tooManyConstraints(given: unknown): string | undefined {
  const isObject = typeof given === 'object' && given !== null && !Array.isArray(given);
  return isObject && Object.keys(given).length > MAX_CONSTRAINTS ? TOO_MANY : undefined;
}

export function isDedicated(constraints: Constraints): boolean {
  return Object.hasOwn(constraints, 'dedicated');
}

/** Dedicated hosts escape quota, so a role may ask only for its own or for shared ones. */
export function dedicatedMistake(role: string, constraint: Constraint): string | undefined {
  const example = `write dedicated: ${role}`;
  if (constraint.limit !== undefined || constraint.notIn?.length) {
    return `A dedicated constraint must be of value type, and not negated; ${example}`;
  }
  if (constraint.in?.length !== 1) {
    return `A dedicated constraint must have exactly one value; ${example}`;
  }
  const owner = constraint.in[0]?.split('/')[0];
  return owner === role || owner === '*'
    ? undefined
    : `Only ${owner} may use hosts dedicated for that role; ${example}`;
}
