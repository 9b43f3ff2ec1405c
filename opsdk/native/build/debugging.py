"""Line tables. No ordinary build pays for them: they are made for a debugger, or after a crash."""

import ctypes
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from opsdk.native.build import cache, elf
from opsdk.native.build.recipe import Recipe
from opsdk.runtime.call_site import CallSite


class _Library(ctypes.Structure):
    """The Dl_info of dlfcn.h."""

    _fields_ = (
        ("path", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("symbol", ctypes.c_void_p * 2),
    )


def is_requested() -> bool:
    """Whether kernels are to be built as they were written, for stepping through."""
    return os.environ.get("OPSDK_DEBUG", "") not in ("", "0")


def is_watched() -> bool:
    """Whether a debugger is attached to this process."""
    with suppress(OSError):
        return bool(
            re.search(rb"^TracerPid:\s*[1-9]", Path("/proc/self/status").read_bytes(), re.M)
        )
    return False


def with_line_tables(recipe: Recipe, *flags: str) -> Recipe:
    return replace(recipe, flags=(*recipe.flags, "-g", *flags))


def source_lines(recipe: Recipe, entry: int, addresses: Sequence[int]) -> list[CallSite]:
    """Return the lines at those addresses that lie in the library of `entry`, innermost first.

    That library is built again with line tables, which are used only if its code is the same.
    """
    library = _library_at(entry)
    offsets = [it - library.base for it in addresses if _library_at(it).base == library.base]
    with cache.entry_for(with_line_tables(recipe)) as (twin, *_):
        if not offsets or elf.code_digest(twin) != elf.code_digest(Path(os.fsdecode(library.path))):
            return []
        return inlined_lines(twin, offsets)


def inlined_lines(library: Path, offsets: Sequence[int]) -> list[CallSite]:
    """Return the lines at these offsets, each followed by the calls that were inlined there."""
    import subprocess  # `import opsdk` should not pay for it.

    command = ["addr2line", "--inlines", "--exe", str(library), *map(hex, offsets)]
    printed = subprocess.run(command, capture_output=True, check=False).stdout
    places = re.findall(r"^(.*):(\d+)", os.fsdecode(printed), re.M)
    return [CallSite(file, int(line)) for file, line in places]


def base_of(address: int) -> int:
    """Return where the library that holds an address is loaded."""
    return int(_library_at(address).base)


def _library_at(address: int) -> _Library:
    library = _Library()
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(library))
    return library
