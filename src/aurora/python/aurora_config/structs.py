"""Values with named fields, which a job file can also declare for itself."""

from __future__ import annotations

import copy
import difflib
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

from .errors import ConfigError, current_place
from .templates import Environment
from .values import Scopes, Value

S = TypeVar("S", bound="Struct")


class _Empty:
    """A field with no value."""

    def __repr__(self) -> str:
        return "Empty"


Empty = _Empty()


class Field(NamedTuple):
    kind: type[Value]
    required: bool = False
    default: Value | None = None


def Required(kind: type[Value]) -> Field:
    return Field(kind, required=True)


def Default(kind: type[Value], default: object) -> Field:
    return Field(kind, default=None if default is Empty else kind._of(default))


def _reader(name: str) -> Callable[[Struct], object]:
    def read(struct: Struct) -> object:
        value = struct._values.get(name)
        return Empty if value is None else value._filled(struct._scopes())

    return read


def _tester(name: str) -> Callable[[Struct], bool]:
    return lambda struct: name in struct._values


class Struct(Value):
    """Each field `x` of a subclass becomes the methods `x()` and `has_x()`."""

    _fields: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls) -> None:
        cls._fields = dict(cls._fields)
        for name, declared in list(vars(cls).items()):
            is_type = isinstance(declared, type) and issubclass(declared, Value)
            if is_type or isinstance(declared, Field):
                cls._fields[name] = Field(declared) if is_type else declared
                setattr(cls, name, _reader(name))
                setattr(cls, f"has_{name}", _tester(name))

    def __init__(self, /, *mappings: object, **fields: object) -> None:
        super().__init__()
        defaults = {name: field.default for name, field in self._fields.items()}
        self._values = {name: value for name, value in defaults.items() if value is not None}
        self._set(*mappings, fields)

    def __call__(self: S, /, *mappings: object, **fields: object) -> S:
        changed = copy.copy(self)
        changed._values = dict(self._values)
        changed._place = current_place()
        changed._set(*mappings, fields)
        return changed

    @classmethod
    def json_loads(cls: type[S], text: str) -> S:
        return cls(json.loads(text))

    def _set(self, *mappings: object) -> None:
        title = type(self).__name__
        for mapping in mappings:
            if not isinstance(mapping, Mapping):
                raise ConfigError(f"expected {title}(...), not a {type(mapping).__name__}")
            for name, given in mapping.items():
                if name not in self._fields:
                    near = difflib.get_close_matches(str(name), self._fields, 1)
                    fix = (
                        f"did you mean {near[0]}?" if near else f"it has {', '.join(self._fields)}"
                    )
                    raise ConfigError(f"{title} has no field {name}; {fix}")
                if given is Empty:
                    self._values.pop(name, None)
                    continue
                try:
                    self._values[name] = self._fields[name].kind._of(given)
                except ConfigError as error:
                    raise ConfigError(f"{title}[{name}]: {error}", error.place) from None

    def _scopes(self) -> Scopes:
        return (Environment(self._values, {"self": self._values}), *self._bindings)

    def _fill(self, scopes: Scopes) -> None:
        self._values = {name: value._filled(scopes) for name, value in self._values.items()}

    def _data(self) -> dict[str, Any]:
        return {name: value._data() for name, value in self._values.items()}

    def _parts(self) -> Iterable[Value]:
        return self._values.values()

    def _part(self, step: str) -> Value | None:
        return self._values.get(step)

    def _check(self) -> None:
        for name, field in self._fields.items():
            if field.required and name not in self._values:
                raise ConfigError(f"{type(self).__name__}[{name}] is missing; give it")
