"""A digest of Python values that is the same in every process, and follows what functions use.

A pickle will not do. It names a function without its code, or else holds file names and line
numbers, and its bytes depend on the order of sets and on which equal values are one object.
"""

import dis
import functools
import hashlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

from opsdk.call.op import Op
from opsdk.declare.kernel import Kernel
from opsdk.runtime.conversion import as_array
from opsdk.runtime.tensor import Tensor

_ATOMS = (NoneType, bool, int, float, complex, str, bytes)
_MOST_DEPTH = 120  # Python's stack must hold three frames for each.
_INSTALLED = tuple(
    os.path.join(sysconfig.get_path(name), "") for name in ("stdlib", "purelib", "platlib")
)
_CLASS_TRIVIA = (
    "__doc__",
    "__module__",
    "__dict__",
    "__weakref__",
    "__slotnames__",
    "_abc_impl",
    "__firstlineno__",
)


def digest(value: object, describe: Callable[[object], object]) -> str:
    """Return 16 hex digits. Exported programs store them, so a change here needs a new version.

    A function counts with its code, its defaults, and the variables that it uses, as they are now.
    What it takes from an installed package other than its own counts by name. An instance of one
    of opsdk's classes counts as what `describe` returns for it.
    """
    return _Walk(describe).digest(value, None)[:16]


class _Walk:
    def __init__(self, describe: Callable[[object], object]) -> None:
        self._describe = describe
        self._depth = 0
        # Each entry holds its value, whose id could otherwise pass to another.
        self._seen: dict[tuple[int, str | None], tuple[object, str]] = {}

    def digest(self, value: object, home: str | None) -> str:
        """`home` is the package of the function that the walk has entered, if it has."""
        if type(value) in _ATOMS:
            return _hashed(hex(value) if type(value) is int else repr(value))
        key = id(value), home
        if key not in self._seen:
            if self._depth == _MOST_DEPTH:
                return "too deep"
            self._seen[key] = value, "a cycle"
            self._depth += 1
            self._seen[key] = value, _hashed(self._text(value, home))
            self._depth -= 1
        return self._seen[key][1]

    def _text(self, value: object, home: str | None) -> str:
        if isinstance(value, Set):
            return "set " + " ".join(sorted(self.digest(each, home) for each in value))
        if _is_opsdks(value):
            return "opsdk " + self.digest(self._describe(value), None)
        if isinstance(value, FunctionType | type) and not _is_foreign(value, home):
            home = home or _package(value.__module__)
        kind, parts = _take_apart(value, home)
        return " ".join([kind, *(self.digest(part, home) for part in parts)])


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _take_apart(value: Any, home: str | None) -> tuple[str, Iterable[object]]:
    """Return a word for the kind of a value, and the values that it is made of."""
    if type(value) in (list, tuple):
        return type(value).__name__, list(value)
    if type(value) is dict:
        return "dict", list(value.items())
    if isinstance(value, ModuleType):
        return "module", [value.__name__]
    if isinstance(value, FunctionType | type) and _is_foreign(value, home):
        return "name", [_package(_module_of(value)), value.__qualname__, *_closure(value)]
    if isinstance(value, FunctionType):
        defaults = value.__defaults__, value.__kwdefaults__
        used = dict(_globals_of(value, home))
        return "function", [value.__code__, *defaults, _closure(value), used, vars(value)]
    if isinstance(value, CodeType):
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        steps = [(each.opname, each.argval) for each in dis.get_instructions(value)]
        return "code", [counts, value.co_varnames, value.co_exceptiontable, steps]
    if isinstance(value, type):
        members = {name: it for name, it in vars(value).items() if name not in _CLASS_TRIVIA}
        return "class", [value.__name__, value.__bases__, members]
    return _take_instance_apart(value)


def _take_instance_apart(value: Any) -> tuple[str, Iterable[object]]:
    kind = type(value)
    if isinstance(value, MethodType):
        return "method", [value.__func__, value.__self__]
    if isinstance(value, property):
        return "method", [value.fget]
    if isinstance(value, functools.cached_property):
        return "method", [value.func]
    if "__wrapped__" in dir(value):  # A decorator's object, whose own state is a cache.
        return "wrapper", [kind, value.__wrapped__]
    if isinstance(value, np.dtype):
        return "dtype", [str(value)]
    if hasattr(kind, "__dlpack__"):
        with suppress(Exception):
            array = as_array(value)
            return "array", [array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # A lock, a file or a function in a C library has no state to read.
        return "opaque", [kind, getattr(value, "__name__", None)]
    if isinstance(reduced, str):
        return "global", [reduced]
    return "object", [list(each) if isinstance(each, Iterator) else each for each in reduced]


def _module_of(value: FunctionType | type | ModuleType) -> str:
    if isinstance(value, FunctionType):  # A wrapper's `__module__` is that of what it wraps.
        return str(value.__globals__.get("__name__"))
    return value.__name__ if isinstance(value, ModuleType) else value.__module__


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _is_opsdks(value: object) -> bool:
    """Whether it is a part of a declaration. A tensor is not: it counts by its values."""
    is_own = _package(type(value).__module__) == "opsdk" or isinstance(value, Op | Kernel)
    return is_own and not isinstance(value, Tensor)


def _is_foreign(value: FunctionType | type | ModuleType, home: str | None) -> bool:
    """Whether it is a library's, and so is not what the op's author edits."""
    name = _module_of(value)
    package = _package(name)
    if package in ("opsdk", "numpy") or package in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    is_installed = file.startswith(_INSTALLED) or f"{os.sep}site-packages{os.sep}" in file
    return is_installed and home not in (None, package)


def _closure(function: object) -> list[object]:
    contents = []
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # The variable has no value yet.
            contents.append(cell.cell_contents)
    return contents


def _globals_of(function: FunctionType, home: str | None) -> Iterator[tuple[str, object]]:
    """Yield the globals that a function names, and what it may read of its author's modules."""
    steps = list(_instructions(function.__code__))
    loaded = [each.argval for each in steps if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    attributes = [each.argval for each in steps if each.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    found = _named(function.__globals__, loaded)
    yield from found.items()
    pending, seen = [*found.values(), *_closure(function)], set()
    while pending:
        module = pending.pop()
        if isinstance(module, ModuleType) and module not in seen and not _is_foreign(module, home):
            seen.add(module)
            for name, value in _named(vars(module), attributes).items():
                pending.append(value)
                yield f"{module.__name__}.{name}", value


def _named(namespace: Mapping[str, object], names: Iterable[str]) -> dict[str, object]:
    return {name: namespace[name] for name in names if name in namespace}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
