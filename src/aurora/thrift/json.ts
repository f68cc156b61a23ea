/** Thrift's JSON protocol, in which a field is `"id": {"type": value}`. */
import {
  checkedStruct,
  enumName,
  isI32,
  isI64,
  isObject,
  malformed,
  type Protocol,
  parseJson,
  wrongType,
} from './message.ts';
import { type Output, toI64 } from './output.ts';
import { givenFields, type Struct, type StructType, type Type } from './types.ts';

const VERSION = 1;
const TAGS: Record<Type['kind'], string> = {
  bool: 'tf',
  double: 'dbl',
  i32: 'i32',
  enum: 'i32',
  i64: 'i64',
  string: 'str',
  struct: 'rec',
  map: 'map',
  set: 'set',
  list: 'lst',
};
/** JSON has no such numbers, so they go in quotes. */
const NOT_FINITE: readonly unknown[] = ['NaN', 'Infinity', '-Infinity'];

function readStruct(type: StructType, json: unknown, name: string): Struct {
  if (!isObject(json)) return wrongType(name);
  const value: Record<string, unknown> = {};
  for (const field of type.fields) {
    const tagged = json[field.id];
    if (tagged === undefined) continue;
    const member = isObject(tagged) ? tagged[TAGS[field.type.kind]] : undefined;
    value[field.name] = read(field.type, member, field.name);
  }
  return checkedStruct(type, value, name);
}

function read(type: Type, json: unknown, name: string): unknown {
  switch (type.kind) {
    case 'bool':
      // Some libraries write true and false.
      return isI32(json) || typeof json === 'boolean' ? Boolean(json) : wrongType(name);
    case 'i32':
      return isI32(json) ? json : wrongType(name);
    case 'i64':
      return isI64(json) ? json : wrongType(name);
    case 'double':
      return typeof json === 'number' || NOT_FINITE.includes(json) ? Number(json) : wrongType(name);
    case 'string':
      return typeof json === 'string' ? json : wrongType(name);
    case 'enum':
      return enumName(type, json, name);
    case 'struct':
      return readStruct(type, json, name);
    case 'list':
    case 'set': {
      const [tag, size, ...items] = Array.isArray(json) ? (json as unknown[]) : wrongType(name);
      if (size !== items.length) malformed(`${name} is not of the size that it claims`);
      if (size > 0 && tag !== TAGS[type.item.kind]) wrongType(name);
      return items.map((item) => read(type.item, item, name));
    }
    case 'map': {
      const [, , size, items] = Array.isArray(json) ? (json as unknown[]) : wrongType(name);
      const entries = isObject(items) ? Object.entries(items) : wrongType(name);
      if (size !== entries.length) malformed(`${name} is not of the size that it claims`);
      return Object.fromEntries(entries.map(([key, item]) => [key, read(type.item, item, name)]));
    }
  }
}

function write(out: Output, type: Type, value: unknown): void {
  switch (type.kind) {
    case 'bool':
      return out.text(value ? '1' : '0');
    case 'i32':
    case 'string':
      return out.text(JSON.stringify(value));
    case 'i64':
      return out.text(String(toI64(value as number)));
    case 'double':
      return out.text(JSON.stringify(Number.isFinite(value) ? value : String(value)));
    case 'enum':
      return out.text(String(type.numbers[value as string]));
    case 'struct':
      out.text('{');
      givenFields(type, value).forEach(([field, member], i) => {
        out.text(`${i > 0 ? ',' : ''}"${field.id}":{"${TAGS[field.type.kind]}":`);
        write(out, field.type, member);
        out.text('}');
      });
      return out.text('}');
    case 'list':
    case 'set':
      out.text(`["${TAGS[type.item.kind]}",${(value as unknown[]).length}`);
      out.each(value as unknown[], (to, item) => {
        to.text(',');
        write(to, type.item, item);
      });
      return out.text(']');
    case 'map': {
      const entries = Object.entries(value as Struct);
      out.text(`["str","${TAGS[type.item.kind]}",${entries.length},{`);
      entries.forEach(([key, item], i) => {
        out.text(`${i > 0 ? ',' : ''}${JSON.stringify(key)}:`);
        write(out, type.item, item);
      });
      return out.text('}]');
    }
  }
}

export const THRIFT_JSON: Protocol = {
  contentType: 'application/vnd.apache.thrift.json',
  *read(bytes, typeOfBody) {
    const json = yield* parseJson(bytes);
    const [version, name, kind, seqid, body] = Array.isArray(json) ? (json as unknown[]) : [];
    if (version !== VERSION || typeof name !== 'string' || !isI32(kind) || !isI32(seqid)) {
      return malformed("it is not in Thrift's JSON protocol; /apibeta takes plain JSON");
    }
    return { name, kind, seqid, body: readStruct(typeOfBody(name), body, 'the message') };
  },
  write(out, { name, kind, seqid, body }, type) {
    out.text(`[${VERSION},${JSON.stringify(name)},${kind},${seqid},`);
    write(out, type, body);
    out.text(']');
  },
};
