"""What a loaded kernel was built from, so that the sanitizer can build it again with probes."""

import ctypes
import linecache
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from typing import Protocol, TypeVar

from opsdk.native.build.recipe import INCLUDE_DIR, Recipe
from opsdk.runtime.call_site import CallSite

T = TypeVar("T")

_SYSTEM_HEADER = re.compile(r"^/usr/(local/)?include/|/include/c\+\+/|/lib/(gcc|clang)/|/sysroot/")


def place_in_files(line: CallSite) -> str | None:
    """Name a line of any file that is neither the system's nor opsdk's."""
    path = os.path.realpath(line.filename)
    is_foreign = _SYSTEM_HEADER.search(path) or path.startswith(os.path.realpath(INCLUDE_DIR))
    return str(line) if line.line and os.path.isfile(path) and not is_foreign else None


def text_in_files(line: CallSite) -> str:
    return linecache.getline(line.filename, line.line).rstrip("\n")


class Builder(Protocol):
    def __call__(self, make: Callable[[Recipe], T], /) -> T:
        """Return what `make` makes of the kernel's recipe."""


@dataclass(frozen=True, eq=False)
class Origin:
    build: Builder
    entry: Callable[[ctypes.CDLL], int]
    """It finds the kernel in a library that was built from that recipe."""
    place_of: Callable[[CallSite], str | None] = place_in_files
    """What to call a line of the compiler's tables, or None if it is not the author's."""
    text_of: Callable[[CallSite], str] = text_in_files
    _: KW_ONLY
    is_device: bool = False
    """Whether it launches kernels on a simulated device, whose memory its tensors are."""
    scope: Callable[[], AbstractContextManager[object]] = nullcontext
    """Each run of a build with probes lies in one, on the thread that makes the run."""
    is_authored: bool = True
    """If not, opsdk has derived all of its code, and there is nothing to probe."""
    has_own_loops: bool = True
    """Whether its parallel loops are the author's, and not those of a frame around the body."""
    is_rewritten: Callable[[], bool] = bool
    """Whether what usually runs is the row compiler's version, which has no arrays on the stack."""
