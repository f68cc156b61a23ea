/** The Thrift schema in two forms: as TypeScript types, and as a tree for the protocols to walk. */
import { ensure } from '../../model/maps.ts';
import { ENUMS, SERVICES, STRUCTS, UNIONS } from './schema.ts';

type Shape = Readonly<Record<string, readonly [id: number, type: string]>>;
type Shapes = typeof STRUCTS & typeof UNIONS;
type Services = typeof SERVICES;
type Methods = Services['ReadOnlyScheduler'] &
  Services['AuroraSchedulerManager'] &
  Services['AuroraAdmin'];

interface Scalars {
  bool: boolean;
  i32: number;
  i64: number;
  double: number;
  string: string;
}

type Filled<S extends Shape> = { readonly [Name in keyof S]?: Wire<S[Name][1]> };

/** A decoded value: enums are names, sets are arrays, and a union is an object with one key. */
export type Wire<T extends string> = T extends keyof Scalars
  ? Scalars[T]
  : T extends keyof typeof ENUMS
    ? keyof (typeof ENUMS)[T]
    : T extends keyof Shapes
      ? Filled<Shapes[T]>
      : T extends `${'list' | 'set'}<${infer Item}>`
        ? readonly Wire<Item>[]
        : T extends `map<${infer Item}>`
          ? Readonly<Record<string, Wire<Item>>>
          : never;

export type ServiceName = keyof Services;
export type MethodName<S extends ServiceName = ServiceName> = S extends unknown
  ? keyof Services[S]
  : never;
export type Arguments<M extends MethodName> = Filled<Methods[M]>;

export interface Field {
  readonly id: number;
  readonly name: string;
  readonly type: Type;
}

export interface StructType {
  readonly kind: 'struct';
  readonly isUnion: boolean;
  readonly fields: readonly Field[];
}

export interface EnumType {
  readonly kind: 'enum';
  readonly numbers: Readonly<Record<string, number>>;
}

export type Type =
  | { readonly kind: keyof Scalars }
  | { readonly kind: 'list' | 'set' | 'map'; readonly item: Type }
  | EnumType
  | StructType;

export type Struct = Readonly<Record<string, unknown>>;

export function structOf(shape: Shape, isUnion = false): StructType {
  const fields = Object.entries(shape).map(([name, [id, type]]) => ({
    id,
    name,
    type: typeNamed(type),
  }));
  return { kind: 'struct', isUnion, fields };
}

const types = new Map<string, Type>();

function typeNamed(name: string): Type {
  return ensure(types, name, (): Type => {
    const [, kind, item] = /^(list|set|map)<(.*)>$/.exec(name) ?? [];
    if (item) return { kind: kind as 'list' | 'set' | 'map', item: typeNamed(item) };
    if (name in ENUMS) return { kind: 'enum', numbers: ENUMS[name as keyof typeof ENUMS] };
    if (name in STRUCTS) return structOf(STRUCTS[name as keyof typeof STRUCTS]);
    if (name in UNIONS) return structOf(UNIONS[name as keyof typeof UNIONS], true);
    return { kind: name as keyof Scalars };
  });
}

export interface Method {
  readonly name: MethodName;
  readonly service: ServiceName;
  readonly args: StructType;
}

export const METHODS: ReadonlyMap<string, Method> = new Map(
  Object.entries(SERVICES).flatMap(([service, methods]) =>
    Object.entries<Shape>(methods).map(([name, args]) => [
      name,
      { name: name as MethodName, service: service as ServiceName, args: structOf(args) },
    ]),
  ),
);

/** The fields that a value has, each with its value. */
export function givenFields({ fields }: StructType, value: unknown): [Field, unknown][] {
  const given: [Field, unknown][] = [];
  for (const field of fields) {
    const member = (value as Struct)[field.name];
    if (member !== undefined) given.push([field, member]);
  }
  return given;
}
