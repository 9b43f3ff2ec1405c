"""nvcc's opinion of a source. The host's compiler accepts code that a GPU's does not."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from opsdk.native.build import cache
from opsdk.native.build.recipe import INCLUDE_DIR, Recipe

_OPTIONS = {"-D": "--define-macro", "-U": "--undefine-macro", "-I": "--include-path"}
# PyTorch and Paddle both allow a kernel to call constexpr functions.
_FLAGS = ("-c", "-w", "-std=c++17", "-arch=sm_80", "--expt-relaxed-constexpr", "--extended-lambda")
_PATIENCE = 300  # Seconds.
_MOST_ERRORS = 5
_ERROR = re.compile(r"^(?:(.+?)\((\d+)\): (?:catastrophic )?error|ptxas +error) *: (.*)", re.M)
# Names come and go between releases of the toolkit, so a missing one proves nothing.
_MISSING = re.compile(r"is undefined$|has no member|cannot open source file")


class Opinion(NamedTuple):
    verdict: Literal["accepts", "refuses", "unknown"]
    reason: str = ""


def host_flags(nvcc_flags: Iterable[str]) -> tuple[str, ...]:
    """Those of nvcc's flags that decide what a source says: its macros and include paths."""
    kept = []
    for flag, following in pairwise([*nvcc_flags, ""]):
        for short, long in _OPTIONS.items():
            if flag in (short, long):
                kept.append(short + following)
            elif flag.startswith((short, f"{long}=")):
                kept.append(short + flag.removeprefix(short).removeprefix(f"{long}=").lstrip("="))
    return tuple(kept)


def opinion_of(recipe: Recipe) -> Opinion:
    """Compile each `.cu` with nvcc, which needs no GPU for that."""
    if not (nvcc := shutil.which("nvcc")):
        return Opinion("unknown", "nvcc is not installed")
    with cache.entry_for(recipe) as built:
        version = built.library.name  # It changes when a source or a header does.
    paths = (source.path for source in recipe.sources if source.is_cuda)
    opinions = (_ask(nvcc, recipe, path, version) for path in paths)
    return next((each for each in opinions if each.verdict != "accepts"), Opinion("accepts"))


@lru_cache(maxsize=256)
def _ask(nvcc: str, recipe: Recipe, path: str, version: str) -> Opinion:
    with tempfile.TemporaryDirectory() as name:
        try:
            done = subprocess.run(
                [nvcc, *_FLAGS, *_stage(recipe, path, Path(name))],
                cwd=name,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PATIENCE,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return Opinion("unknown", f"nvcc did not run: {error}")
        printed = os.fsdecode(done.stderr + done.stdout)
        return _read(printed, path, Path(name)) if done.returncode else Opinion("accepts")


def _stage(recipe: Recipe, path: str, folder: Path) -> list[str]:
    """nvcc gives its arguments to a shell, so the author's paths and macros reach it in files."""
    flags = host_flags(recipe.flags)
    given = [flag[2:] for flag in flags if flag[1] == "I"]
    searched = [*recipe.include_dirs, *given, str(INCLUDE_DIR)]
    for number, each in enumerate(searched):
        (folder / f"include{number}").symlink_to(os.path.abspath(each))
    lines = []
    for flag in flags:
        name, has_value, value = flag[2:].partition("=")
        if flag[1] == "D":
            lines.append(f"#define {name} {value if has_value else 1}\n")
        elif flag[1] == "U":
            lines.append(f"#undef {name}\n")
    (folder / "source.cu").write_bytes(os.fsencode("".join([*lines, f'#include "{path}"\n'])))
    return [*(f"-Iinclude{number}" for number in range(len(searched))), "source.cu"]


def _read(printed: str, path: str, folder: Path) -> Opinion:
    errors, is_proof = [], True
    for file, line, text in _ERROR.findall(printed):
        real = (folder / file).resolve()
        errors.append(f"{real}:{line}: {text}" if file else text)
        is_proof &= not (real.is_relative_to(INCLUDE_DIR.resolve()) or _MISSING.search(text))
    if errors and is_proof:
        return Opinion("refuses", "\n".join([f"nvcc refuses {path}:", *errors[:_MOST_ERRORS]]))
    first = next(iter(errors or printed.splitlines()), "it printed nothing")
    return Opinion("unknown", f"this nvcc cannot compile {path}: {first}")
