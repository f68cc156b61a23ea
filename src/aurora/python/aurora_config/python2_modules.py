"""The standard library under Python 2's names, taking and giving strings where it now has bytes."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from .python2_runtime import bytes_of, text_of

#: Each old module, and those that now hold its contents.
_MOVED = {
    "ConfigParser": ["configparser"],
    "StringIO": ["io"],
    "cStringIO": ["io"],
    "cPickle": ["pickle"],
    "commands": ["subprocess"],
    "httplib": ["http.client"],
    "pipes": ["shlex"],
    "urllib": ["urllib", "urllib.parse", "urllib.request"],
    "urllib2": ["urllib.error", "urllib.request"],
    "urlparse": ["urllib.parse"],
}
_RENAMED = {
    "ConfigParser": {"SafeConfigParser": "ConfigParser"},
    "itertools": {"izip_longest": "zip_longest"},
    "os": {"getcwdu": "getcwd"},
    "string": {
        "letters": "ascii_letters",
        "lowercase": "ascii_lowercase",
        "uppercase": "ascii_uppercase",
    },
    "sys": {"maxint": "maxsize"},
}

Function = Callable[..., Any]


class _Hash:
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def update(self, data: object) -> None:
        self._inner.update(bytes_of(data))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


def _hashing(function: Function) -> Function:
    return lambda data=b"": _Hash(function(bytes_of(data)))


def _coding(function: Function) -> Function:
    return lambda *given: text_of(function(*map(bytes_of, given)))


def _as_text(function: Function) -> Function:
    return lambda *given, **named: function(*given, **{"universal_newlines": True, **named})


def _as_float(function: Function) -> Function:
    return lambda number: float(function(number))


_WRAPPED = {
    "base64": (_coding, "b64encode b64decode urlsafe_b64encode urlsafe_b64decode b32encode"),
    "hashlib": (_hashing, "md5 sha1 sha224 sha256 sha384 sha512"),
    "math": (_as_float, "ceil floor"),
    "subprocess": (_as_text, "check_output Popen"),
    "zlib": (lambda function: lambda data, *rest: function(bytes_of(data), *rest), "crc32 adler32"),
}


@cache
def old_module(name: str) -> ModuleType | None:
    """A copy, so that the rest of Python keeps the real one. None if the real one will do."""
    if name not in {*_MOVED, *_RENAMED, *_WRAPPED}:
        return None
    module = ModuleType(name)
    contents = vars(module)
    for source in [importlib.import_module(each) for each in _MOVED.get(name, [name])]:
        contents.update(vars(source))
    contents.pop("__all__", None)
    contents.update({old: contents[new] for old, new in _RENAMED.get(name, {}).items()})
    if name in _WRAPPED:
        wrap, functions = _WRAPPED[name]
        contents.update({each: wrap(contents[each]) for each in functions.split()})
    return module
