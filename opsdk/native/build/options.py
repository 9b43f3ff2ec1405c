"""What an author may say about a build, in the forms that a recipe takes."""

import os
import shlex
from collections.abc import Iterable
from typing import TypeAlias

from opsdk.errors import InvalidArgumentError, InvalidTypeError
from opsdk.native.build.recipe import check_flags

StrPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = StrPath | Iterable[StrPath]
Flags: TypeAlias = str | Iterable[str]


def as_flags(flags: Flags) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(flags)) if isinstance(flags, str) else _strings(flags)
    except ValueError as error:
        raise InvalidArgumentError(f"cannot split the flags {flags!r}: {error}") from None
    check_flags(words)
    return words


def as_libraries(libraries: Paths) -> tuple[str, ...]:
    return tuple(os.path.abspath(each) if os.sep in each else each for each in _strings(libraries))


def absolute_paths(paths: Paths) -> tuple[str, ...]:
    return tuple(map(os.path.abspath, _strings(paths)))


def _strings(values: Paths) -> tuple[str, ...]:
    try:
        return tuple(
            map(os.fsdecode, [values] if isinstance(values, str | os.PathLike) else values)
        )
    except TypeError:
        raise InvalidTypeError(
            f"expected a string, a path or a list of them, received {values!r}"
        ) from None
