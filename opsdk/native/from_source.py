"""`c_source`: a kernel in files of its own."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from opsdk.declare.kernel import Kernel, Request
from opsdk.declare.schema import Schema, is_identifier
from opsdk.dtypes import as_dtype
from opsdk.errors import InvalidArgumentError, NotFoundError
from opsdk.native.build import cache, loader
from opsdk.native.build.options import StrPath, absolute_paths, as_flags, as_libraries
from opsdk.native.build.recipe import Recipe, Source
from opsdk.native.build.stored_recipe import describe_recipe, recipe_contents
from opsdk.native.codegen import Types
from opsdk.native.compiled import CKernel
from opsdk.runtime.backend import Program

_OWN_FORMATS = ("c", "cu", "element", "rows")


@dataclass(frozen=True, eq=False)
class SourceKernel(CKernel):
    recipe: Recipe
    symbol: str
    format: str | None = None
    """A vendor's own, if the function only queues work on `call->stream`."""
    _loaded: dict[str, Any] = field(default_factory=dict, repr=False)
    """Its address and its files, from the first call on. Later edits change neither."""

    def __str__(self) -> str:
        return f"the C kernel {self.symbol} in {self.recipe.sources[0].path}"

    @property
    def formats(self) -> tuple[str, ...]:  # type: ignore[override]
        return (self.format or ("cu" if self.recipe.is_cuda else "c"),)

    @property
    def home(self) -> Path:
        return Path(self.recipe.sources[0].path).parent

    def fingerprint(self) -> object:
        return "c_source", self.symbol, recipe_contents(self.stored_recipe())

    def identity(self, schema: Schema, types: Types) -> object:
        digests = [cache.digest(source.path) for source in self.recipe.sources]
        libraries = [os.path.basename(each) for each in self.recipe.libraries]
        return ["c_source", digests, self.recipe.flags, libraries]

    def build_recipe(self, schema: Schema, types: Types) -> Recipe:
        return self.recipe

    def explain(self, schema: Schema, types: Types, errors: str) -> str:
        return f"{self} did not build:\n{errors}"

    def stored_recipe(self) -> dict[str, Any]:
        """For a pickle, which must run the code that this process runs."""
        return self._loaded.get("recipe") or describe_recipe(self.recipe)

    def check(self, schema: Schema) -> None:
        """It reads the call record for itself, so any op will do."""

    def program(self, request: Request) -> Program:
        if not self._loaded:
            library = self.open(request.schema, Types(request.dtype, (), ()))
            address = loader.address_of(library, self.symbol)
            self._loaded.update(address=address, recipe=describe_recipe(self.recipe))
        return _program(self, self._loaded["address"], request.schema)


@lru_cache(maxsize=512)
def _program(kernel: SourceKernel, address: int, schema: Schema) -> Program:
    types = Types(as_dtype("float32"), (), ())  # Any will do.
    program = kernel.program_at(kernel.symbol, address, schema, types)
    if kernel.format:  # As a plain callable, since checkers run a CFunction on the host's memory.
        return Program(kernel.format, program.source.__call__)
    if not kernel.recipe.is_cuda:
        return program
    from opsdk.native import cuda  # It loads the simulator.

    return cuda.program_at(address, program.source.origin, program.source.attr_kinds)


def c_source(
    path: StrPath | Iterable[StrPath],
    symbol: str,
    *,
    include_dirs: StrPath | Iterable[StrPath] = (),
    flags: str | Iterable[str] = (),
    library_dirs: StrPath | Iterable[StrPath] = (),
    libraries: StrPath | Iterable[StrPath] = (),
    format: str | None = None,
) -> Kernel:
    """A kernel from a function in one or more C or C++ files that include `<opsdk/kernel.h>`.

    Relative paths start at the working directory. A library is a name, as for `-l`, or the path
    of a file. With a `.cu` file, the function may launch CUDA kernels, and serves the device `gpu`.
    With a vendor's `format`, it serves the devices that declare that, and queues their kernels on
    `call->stream`.

    ```python
    opsdk.c_source(Path(__file__).parent / "softmax.cc", "softmax", libraries=["z"])
    ```
    """
    if not is_identifier(symbol):
        raise InvalidArgumentError(
            f"the symbol must be the name of a C function, received {symbol!r}"
        )
    paths = absolute_paths(path)
    if not paths:
        raise InvalidArgumentError("c_source needs at least one file")
    for each in paths:
        if not Path(each).is_file():
            raise NotFoundError(
                f"there is no source file {each}. A relative path starts at the working "
                "directory; for one beside a module, start it with Path(__file__).parent"
            )
    recipe = Recipe(
        tuple(map(Source, paths)),
        absolute_paths(include_dirs),
        as_flags(flags),
        absolute_paths(library_dirs),
        as_libraries(libraries),
    )
    if format is not None and (not is_identifier(format) or format in _OWN_FORMATS):
        raise InvalidArgumentError(f"format must be a name of a backend's own, received {format!r}")
    if format and recipe.is_cuda:
        raise InvalidArgumentError("a .cu file is built for the device gpu, so it takes no format")
    return SourceKernel(recipe, symbol, format)
