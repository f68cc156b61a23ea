"""Python 2's built-in functions, operators and methods, where job files rely on them."""

from __future__ import annotations

import codecs
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any


def text_of(value: object) -> str:
    """Python 2's str(), which gave a float twelve digits."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if not isinstance(value, float):
        return str(value)
    digits = format(float(value), ".12g")
    return f"{digits}.0" if digits.lstrip("-").isdigit() else digits


def bytes_of(value: Any) -> Any:
    return value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value


def _byte_string(literal: str) -> str:
    """One character for each byte, as in Python 2. Those beyond ASCII are lone surrogates."""
    return literal.encode("utf-8", "surrogateescape").decode("ascii", "surrogateescape")


class _OldFloat(float):
    __str__ = text_of


def _printable(value: Any) -> Any:
    if isinstance(value, bytes):
        return text_of(value)
    return _OldFloat(value) if isinstance(value, float) else value


def _divide(left: Any, right: Any) -> Any:
    return left // right if isinstance(left, int) and isinstance(right, int) else left / right


def _modulo(left: Any, right: Any) -> Any:
    if not isinstance(left, str):
        return left % right
    if isinstance(right, tuple):
        return left % tuple(map(_printable, right))
    if type(right) is dict:
        return left % {key: _printable(value) for key, value in right.items()}
    return left % _printable(right)


def _format(text: str, /, *values: object, **named: object) -> str:
    return text.format(*map(_printable, values), **{k: _printable(v) for k, v in named.items()})


def _encode(text: str, encoding: str = "utf-8", errors: str = "surrogateescape") -> str:
    if encoding in ("base64", "hex"):
        return text_of(codecs.encode(bytes_of(text), encoding))
    return text_of(text.encode(encoding, errors))


def _decode(text: str, encoding: str = "utf-8", errors: str = "strict") -> str:
    return text_of(codecs.decode(bytes_of(text), encoding, errors))


def _sorted(items: Iterable[Any], cmp: Any = None, key: Any = None, reverse: bool = False) -> Any:
    if cmp is None:
        return sorted(items, key=key, reverse=reverse)
    wrap = functools.cmp_to_key(cmp)
    return sorted(items, key=lambda item: wrap(key(item) if key else item), reverse=reverse)


def _sort(items: list[Any], *order: Any, **named: Any) -> None:
    items[:] = _sorted(items, *order, **named)


#: By name: the type that had the method, and what it did.
OLD_METHODS: Mapping[str, tuple[type, Callable[..., object]]] = {
    "has_key": (Mapping, lambda mapping, key: key in mapping),
    "items": (Mapping, lambda mapping: list(mapping.items())),
    "keys": (Mapping, lambda mapping: list(mapping.keys())),
    "values": (Mapping, lambda mapping: list(mapping.values())),
    "iteritems": (Mapping, lambda mapping: iter(mapping.items())),
    "iterkeys": (Mapping, iter),
    "itervalues": (Mapping, lambda mapping: iter(mapping.values())),
    "format": (str, _format),
    "encode": (str, _encode),
    "decode": (str, _decode),
    "sort": (list, _sort),
}


def _method(owner: object, name: str) -> Any:
    kind, method = OLD_METHODS[name]
    return functools.partial(method, owner) if isinstance(owner, kind) else getattr(owner, name)


def _str(value: Any = "", *encoding: str) -> str:
    return _decode(value, *encoding) if encoding else text_of(value)


def _function(function: Any) -> Any:
    """The name str must stay a type, for isinstance, so it is replaced only where it is called."""
    return _str if function is str else function


def _map(function: Any, *lists: Iterable[object]) -> list[object]:
    rows = itertools.zip_longest(*lists)
    if function is None:
        return [row if len(lists) > 1 else row[0] for row in rows]
    return [_function(function)(*row) for row in rows]


def _filter(function: Any, items: Any) -> object:
    kept = list(filter(function, items))
    if isinstance(items, str):
        return "".join(kept)
    return tuple(kept) if isinstance(items, tuple) else kept


def _round(number: float, digits: int = 0) -> float:
    """Halves go away from zero."""
    return float(round(math.nextafter(number, math.copysign(math.inf, number)), digits))


def _open(path: str, mode: str = "r", *_: object, **named: Any) -> IO[Any]:
    """Always as text, since a string was Python 2's bytes. No byte is changed."""
    options = {"encoding": "utf-8", "errors": "surrogateescape", "newline": "", **named}
    return open(path, mode.replace("b", "").replace("U", ""), **options)


BUILTINS: Mapping[str, object] = {
    "_py2_bytes": _byte_string,
    "_py2_divide": _divide,
    "_py2_modulo": _modulo,
    "_py2_method": _method,
    "_py2_function": _function,
    "basestring": str,
    "unicode": str,
    "unichr": chr,
    "long": int,
    "StandardError": Exception,
    "xrange": range,
    "range": lambda *bounds: list(range(*bounds)),
    "zip": lambda *lists: list(zip(*lists)),
    "map": _map,
    "filter": _filter,
    "reduce": functools.reduce,
    "sorted": _sorted,
    "cmp": lambda a, b: (a > b) - (a < b),
    "round": _round,
    "open": _open,
    "file": _open,
    "raw_input": input,
}
