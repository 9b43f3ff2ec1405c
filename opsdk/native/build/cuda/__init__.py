"""Building CUDA C++ with the host's compiler: a `.cu` is preprocessed, rewritten and compiled."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from opsdk.errors import CompileError
from opsdk.native.build.recipe import INCLUDE_DIR, Recipe

PREPROCESSOR_FLAGS = ("-D__CUDACC__", "-D__NVCC__", "-include", "cuda_runtime.h", "-x", "c++")

_FLAGS = (
    "-fno-strict-aliasing",  # Kernels read one buffer as many types.
    "-fno-semantic-interposition",  # Lets a __device__ function be inlined.
    "-fstack-clash-protection",  # A thread that outgrows its stack must not reach the next.
    "-Wno-narrowing",  # nvcc only warns.
    "-Xlinker",
    f"--version-script={INCLUDE_DIR / 'opsdk' / 'cuda' / 'exports.map'}",
)


def with_simulator(recipe: Recipe) -> Recipe:
    """The recipe, with the simulator's headers ahead of any toolkit's, and with its runtime."""
    from opsdk import _cuda

    return replace(
        recipe,
        include_dirs=(str(INCLUDE_DIR / "cuda"), *recipe.include_dirs),
        flags=(*_FLAGS, *recipe.flags),
        compile_flags=(*recipe.compile_flags, "-fsanitize=integer-divide-by-zero"),
        libraries=(*recipe.libraries, _cuda.__file__),
    )


def rewriter_files() -> list[str]:
    """A library of CUDA depends on these, as it does on its sources and headers."""
    return list(map(str, Path(__file__).parent.glob("*.py")))


def translate(preprocessed: bytes, path: Path) -> Path:
    """Write preprocessed CUDA as preprocessed C++."""
    from opsdk.native.build.cuda.rewrite import rewrite  # Only a cold build pays for importing it.

    path.write_bytes(os.fsencode(rewrite(os.fsdecode(preprocessed))))
    return path


def check_simulated(errors: str, files: Mapping[str, bytes]) -> None:
    """Raise a shorter error if a build has failed on something that is not simulated."""
    from opsdk.native.build.cuda.refusals import refusal

    own = {path: files[path] for path in files if not Path(path).is_relative_to(INCLUDE_DIR)}
    if message := refusal(errors, own):
        raise CompileError(message) from None
