/** The plain JSON of /apibeta, which is the decoded form itself. */
import { suggest } from '../../model/schema.ts';
import {
  checkedStruct,
  isI32,
  isI64,
  isObject,
  malformed,
  parseJson,
  type Reading,
  wrongType,
} from './message.ts';
import { made, type Output } from './output.ts';
import type { Struct, StructType, Type } from './types.ts';

const MAX_QUOTED = 64;

export function* readPlain(bytes: Buffer, type: StructType): Reading<Struct> {
  return bytes.length === 0 ? {} : readStruct(type, yield* parseJson(bytes), 'the body');
}

function readStruct(type: StructType, json: unknown, name: string): Struct {
  const value: Record<string, unknown> = {};
  for (const [key, member] of isObject(json) ? Object.entries(json) : wrongType(name)) {
    const field = type.fields.find((each) => each.name === key);
    if (!field) {
      const known = type.fields.map((each) => each.name);
      const fix = known.length > 0 ? suggest(key, known).replace(/\?$/, '') : 'leave it empty';
      malformed(`${name} has no field ${JSON.stringify(key.slice(0, MAX_QUOTED))}; ${fix}`);
    }
    if (member !== null) value[key] = read(field.type, member, key);
  }
  return checkedStruct(type, value, name);
}

function read(type: Type, json: unknown, name: string): unknown {
  const expecting = (isRight: boolean): unknown => (isRight ? json : wrongType(name));
  switch (type.kind) {
    case 'bool':
      return expecting(typeof json === 'boolean');
    case 'i32':
      return expecting(isI32(json));
    case 'i64':
      return expecting(isI64(json));
    case 'double':
      return expecting(typeof json === 'number');
    case 'string':
      return expecting(typeof json === 'string');
    case 'enum':
      if (typeof json === 'string' && Object.hasOwn(type.numbers, json)) return json;
      return malformed(`${name} must be one of ${Object.keys(type.numbers).join(', ')}`);
    case 'struct':
      return readStruct(type, json, name);
    case 'list':
    case 'set':
      return Array.isArray(json)
        ? json.map((item) => read(type.item, item, name))
        : wrongType(name);
    case 'map': {
      const entries = isObject(json) ? Object.entries(json) : wrongType(name);
      return Object.fromEntries(entries.map(([key, item]) => [key, read(type.item, item, name)]));
    }
  }
}

export function writePlain(out: Output, value: unknown): void {
  if (Array.isArray(value)) {
    out.text('[');
    out.each(value, (to, item, i) => {
      if (i > 0) to.text(',');
      writePlain(to, item);
    });
    out.text(']');
  } else if (isObject(value)) {
    out.text('{');
    const entries = Object.entries(value).filter(([, member]) => member !== undefined);
    out.each(entries, (to, [key, member], i) => {
      to.text(`${i > 0 ? ',' : ''}${JSON.stringify(key)}:`);
      writePlain(to, made(member));
    });
    out.text('}');
  } else out.text(JSON.stringify(value));
}
