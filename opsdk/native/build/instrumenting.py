"""The flags for a build in which the compiler reports what a kernel does to `opsdk._probes`."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

from opsdk import _probes
from opsdk.native.build.compiler import find_compiler
from opsdk.native.build.recipe import Recipe

Purpose: TypeAlias = Literal["memory", "zeroed", "races", "device"]
"""The first two differ only in what a local starts as: a pattern, or zero."""

# Calls of these go to functions of csrc/probes/ with __wrap_ before their names.
_STRINGS = "memcpy", "memmove", "memset"
_WRAPPED = (
    *_STRINGS,
    *("strcpy", "qsort", "malloc", "calloc", "realloc", "free", "aligned_alloc", "posix_memalign"),
    *("_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm"),
    *(f"pthread_mutex_{name}" for name in ("lock", "trylock", "unlock")),
    *(f"pthread_rwlock_{name}" for name in ("rdlock", "wrlock", "unlock")),
    *("pthread_spin_lock", "pthread_spin_unlock", "pthread_once"),
    *(f"__cxa_guard_{name}" for name in ("acquire", "release", "abort")),
)
# The relocations that the linker keeps tell where each block of code starts.
_LINK_FLAGS = ("-Wl,--emit-relocs", "-Wl," + ",".join(f"--wrap={name}" for name in _WRAPPED))
_COMMON = (
    *("-DOPSDK_PROBED", "-U_FORTIFY_SOURCE", "-fno-lto", "-gdwarf-4", "-Wno-error"),
    *("-fno-optimize-sibling-calls", "-fstack-clash-protection", "-fdiagnostics-color=never"),
)
_ON_WARNINGS = re.compile(r"-w$|-Werror")  # The warnings of unset variables must be only that.
_SHADOW = hex(_probes.lib.OPSDK_SHADOW_OFFSET)
_ASAN_OPTIONS = "asan-stack=1", "asan-globals=1", "asan-instrumentation-with-call-threshold=0"


class _Dialect(NamedTuple):
    common: tuple[str, ...]
    memory: tuple[str, ...]
    races: tuple[str, ...]
    locals_start_as: str


_GCC = _Dialect(
    # Below -Og it does not see that a loop may read an unset variable.
    (
        *("-Og", "-g1", "-fsanitize=bounds", "-fno-gnu-unique"),
        *("-fsanitize-coverage=trace-pc", "-fno-reorder-blocks"),
    ),
    (
        *("-fsanitize=kernel-address", "-fsanitize-address-use-after-scope"),
        f"-fasan-shadow-offset={_SHADOW}",
        *(f"--param={each}" for each in (*_ASAN_OPTIONS, "asan-instrument-allocas=1")),
        *("-Wuninitialized", "-Wmaybe-uninitialized"),
        # These passes would leave no block for the 20 in `x > 20 ? 20 : x`.
        *(f"-fno-tree-{name}" for name in ("ccp", "copy-prop", "forwprop", "fre")),
    ),
    ("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"),
    "-ftrivial-auto-var-init={}",
)
_CLANG = _Dialect(
    (
        *("-O0", "-gline-tables-only", "-fsanitize=array-bounds"),
        "-fsanitize-coverage=trace-pc,bb,no-prune",
        "-fdebug-compilation-dir=/",  # Or it names files relative to the working directory.
    ),
    (
        *("-fsanitize=kernel-address", "-Xclang", "-fsanitize-address-use-after-scope"),
        *("-mllvm", f"-asan-mapping-offset={_SHADOW}", "-mllvm", "-asan-opt-same-temp=0"),
        *(word for each in _ASAN_OPTIONS for word in ("-mllvm", f"-{each}")),
        *("-Wuninitialized", "-Wconditional-uninitialized"),
    ),
    (
        *("-fsanitize=thread", "-fno-sanitize-thread-func-entry-exit"),
        *("-mllvm", "-tsan-instrument-read-before-write"),
    ),
    "-Xclang -ftrivial-auto-var-init={}",  # Before version 16 its driver refuses zero.
)
# With inlining, an access in a header's function can be traced to the author's call of it.
_INLINING = ("-O1",)
_DEVICE = ("-fsanitize=alignment,float-cast-overflow",)

_OLD_GCC = (("unset locals", "gcc can fill them only from version 12"),)
_CLANG_ON_DEVICE = (("misaligned vector types", "clang++ does not report them, as g++ does"),)


class Instrumented(NamedTuple):
    recipe: Recipe
    gaps: tuple[tuple[str, str], ...] = ()
    """What this compiler's build cannot show, and why."""


def attempts(recipe: Recipe, purpose: Purpose) -> Iterator[Instrumented]:
    """Yield the recipes that may serve, likeliest first. A wrapper can hide what a compiler is."""
    command = " ".join(map(os.path.realpath, find_compiler(cxx=recipe.is_cxx)))
    for dialect in (_CLANG, _GCC) if "clang" in command else (_GCC, _CLANG):
        if purpose in ("races", "device"):
            flags = [*dialect.races, *(f"-fno-builtin-{name}" for name in _STRINGS)]
            flags += _INLINING * recipe.is_cxx + _DEVICE * (purpose == "device")
            gaps = _CLANG_ON_DEVICE * (dialect is _CLANG and purpose == "device")
            yield Instrumented(_with(recipe, *dialect.common, *flags), gaps)
            continue
        start = dialect.locals_start_as.format("zero" if purpose == "zeroed" else "pattern")
        yield Instrumented(_with(recipe, *dialect.common, *dialect.memory, *start.split()))
        if dialect is _GCC:
            yield Instrumented(_with(recipe, *dialect.common, *dialect.memory), _OLD_GCC)


def _with(recipe: Recipe, *flags: str) -> Recipe:
    # A C function that is only `inline` has no code of its own, so it links only once inlined.
    is_one_c_file = len(recipe.sources) == 1 and not recipe.is_cxx
    flags += ("-fgnu89-inline",) * is_one_c_file
    return replace(
        recipe,
        flags=tuple(flag for flag in recipe.flags if not _ON_WARNINGS.match(flag)),
        libraries=(_probes.__file__, *recipe.libraries),
        link_flags=(*recipe.link_flags, *_LINK_FLAGS),
        compile_flags=(*recipe.compile_flags, *_COMMON, *flags),
    )
