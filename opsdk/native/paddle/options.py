"""From the arguments of Paddle's `load` to a recipe."""

import os
import re
import shlex
import sysconfig
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from opsdk.errors import InvalidArgumentError, InvalidTypeError, NotFoundError
from opsdk.native.build.options import StrPath, absolute_paths
from opsdk.native.build.recipe import INCLUDE_DIR, Recipe, check_flags
from opsdk.native.build.stored_recipe import with_headers

Paths: TypeAlias = StrPath | Iterable[StrPath]
Flags: TypeAlias = str | Sequence[str]

_FLAGS = (
    "-fvisibility=hidden",
    "-fvisibility-inlines-hidden",
    "-fno-strict-aliasing",  # mutable_data reuses memory under another dtype.
    "-pthread",
    "-w",  # Sources count on warnings not being errors, even under -Werror.
    "-Wno-narrowing",
)
# The header asks for the second, as a caller may define the first for a build with no CUDA.
_GPU_FLAGS = ("-DPADDLE_WITH_CUDA", "-DOPSDK_PD_GPU")
_NVIDIAS_LIBRARY = re.compile(r"-l(cu(da|blas|dnn|fft|rand|solver|sparse)|nccl|nvToolsExt)\w*")
# Names from the standard headers that paddle/extension.h includes only on request.
_SLOW_NAMES = re.compile(
    rb"\b(atomic|bitset|chrono|condition_variable|deque|[io]?fstream|future|async|list|mutex"
    rb"|(priority_)?queue|mt19937(_64)?|random_device|\w+_distribution|set(w|precision|fill)|stack"
    rb"|(this_)?thread|call_once)\b"
)
_OLDER_STANDARD = re.compile(r"-std=(c|gnu)\+\+(98|03|0x|11|1y|14)")


def source_files(sources: Paths) -> tuple[str, ...]:
    paths = tuple(dict.fromkeys(absolute_paths(sources)))
    if absent := [path for path in paths if path.endswith(".cu") and not os.path.isfile(path)]:
        _warn(f"there is no such file, so opsdk leaves out {', '.join(absent)}")
    files = tuple(path for path in paths if path not in absent)
    if not files:
        raise InvalidArgumentError("sources must hold at least one C++ or CUDA file")
    for path in files:
        if not os.path.isfile(path):
            raise NotFoundError(f"there is no source file {path}")
    return files


def _words(flags: Flags | None) -> Sequence[str]:
    words = shlex.split(flags) if isinstance(flags, str) else flags or ()
    if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
        raise InvalidTypeError(f"flags must be a list of strings, received {flags!r}")
    return words


def usable_flags(flags: Flags | None) -> tuple[str, ...]:
    """Without those that the header or the process cannot bear."""
    usable = []
    for word in _words(flags):
        try:
            check_flags([word])
        except InvalidArgumentError:
            _warn(f"{word} is left out: it would change the whole process's floating-point mode")
        else:
            usable.append(word)
    return tuple(word for word in usable if not _OLDER_STANDARD.fullmatch(word))


def without_cuda(given: Recipe) -> Recipe | None:
    sources = tuple(source for source in given.sources if not source.is_cuda)
    return replace(given, sources=sources) if sources else None


def with_cuda(given: Recipe, nvcc_flags: Flags | None) -> Recipe | None:
    """The recipe for gpu, if there is any CUDA. The simulator stands in for NVIDIA's libraries."""
    if not given.is_cuda:
        return None
    from opsdk.native.cuda import host_flags  # It loads the simulator.

    extra = host_flags(_words(nvcc_flags))
    folders = absolute_paths(flag[2:] for flag in extra if flag.startswith("-I"))
    flags = [flag for flag in given.flags if not _NVIDIAS_LIBRARY.fullmatch(flag)]
    flags += [flag for flag in extra if not flag.startswith("-I")]
    return replace(given, include_dirs=(*given.include_dirs, *folders), flags=tuple(flags))


def recipe_for(given: Recipe) -> Recipe:
    """The caller's recipe, with what a Paddle source needs."""
    texts = own_texts(given)
    is_slow = any(_SLOW_NAMES.search(code_in(text)) for text in texts)
    python = [sysconfig.get_path("include")] if any(b"Python.h" in text for text in texts) else []
    return replace(
        given,
        # Build scripts often list Paddle's own headers.
        include_dirs=(str(INCLUDE_DIR), *given.include_dirs, *python),
        flags=(
            *_FLAGS,
            *["-DOPSDK_PD_SLOW_HEADERS"] * is_slow,
            *_GPU_FLAGS * given.is_cuda,
            *given.flags,
        ),
        missing_function_handler="opsdk_undefined_function",
    )


def own_texts(recipe: Recipe) -> list[bytes]:
    """The sources, and the headers that lie beside them."""
    return list(with_headers((source.path for source in recipe.sources), ()).values())


def code_in(text: bytes) -> bytes:
    """A file's text without its comments and strings."""
    return re.sub(rb'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', b"", text, flags=re.DOTALL)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=4)  # This, its caller, `load`, and then the user.
