"""Loading a library of kernels. It stays loaded, as results and queued work may need its code."""

import ctypes
from pathlib import Path

from opsdk._native import lib
from opsdk.errors import CompileError, NotFoundError
from opsdk.native.build import cache, failures
from opsdk.native.build.recipe import Recipe

_FENV_BYTES = 256  # More than any platform's fenv_t.


def open_library(path: Path) -> ctypes.CDLL:
    # Start-up code in a library that it links to could change the floating-point mode.
    process, mode = ctypes.CDLL(None), ctypes.create_string_buffer(_FENV_BYTES)
    process.fegetenv(mode)
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise CompileError(failures.why_not_loaded(error)) from None
    finally:
        process.fesetenv(mode)
    if not hasattr(library, "opsdk_abi_version"):
        raise CompileError("the library exports no ABI version; include <opsdk/kernel.h>")
    if (version := library.opsdk_abi_version()) != lib.OPSDK_ABI_VERSION:
        raise CompileError(
            f"the library has ABI version {version}, and this opsdk has version "
            f"{lib.OPSDK_ABI_VERSION}; rebuild it against this opsdk's <opsdk/kernel.h>"
        )
    return library


def build_and_open(recipe: Recipe) -> ctypes.CDLL:
    with cache.entry_for(recipe) as built:
        try:
            return open_library(built.library)
        except CompileError:
            if built.library.exists():
                raise
    with cache.entry_for(recipe) as built:  # Another process has just evicted it.
        return open_library(built.library)


def address_of(library: ctypes.CDLL, symbol: str) -> int:
    try:
        function = library[symbol]
    except AttributeError:
        raise NotFoundError(
            f"the library exports no kernel {symbol!r}; define it with OPSDK_KERNEL({symbol})"
        ) from None
    return ctypes.cast(function, ctypes.c_void_p).value or 0
