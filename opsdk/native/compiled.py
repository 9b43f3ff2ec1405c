"""What all kernels in C have in common."""

import ctypes
import warnings
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeVar

from opsdk.declare.kernel import ProgramKernel, Request
from opsdk.declare.schema import Schema
from opsdk.errors import CompileError, OpError, UnavailableError
from opsdk.native.build import debugging, loader, prebuilt
from opsdk.native.build.origin import Origin, place_in_files, text_in_files
from opsdk.native.build.recipe import Recipe
from opsdk.native.codegen import Types
from opsdk.runtime.backend import Program
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.call_site import CallSite

T = TypeVar("T")

_OUTDATED = (
    "was prebuilt by an older opsdk, and may give wrong results that have since been corrected. "
    "Install a C compiler, or prebuild its package again"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class CKernel(ProgramKernel):
    """A kernel that is compiled on first use, unless it came prebuilt."""

    formats: ClassVar[tuple[str, ...]] = ("c",)

    @property
    @abstractmethod
    def home(self) -> Path:
        """The folder of the file that it is written in."""

    @abstractmethod
    def identity(self, schema: Schema, types: Types) -> object:
        """What the author has said that bears on the library. Prebuilt packs are keyed by it."""

    @abstractmethod
    def build_recipe(self, schema: Schema, types: Types) -> Recipe: ...

    @abstractmethod
    def explain(self, schema: Schema, types: Types, errors: str) -> str:
        """The message for a build that has failed."""

    def types_for(self, request: Request) -> Types:
        return Types.of(request.dtype, request.inputs, request.outputs)

    def revision(self, schema: Schema, types: Types) -> int:
        """The oldest revision of opsdk's generated code that gives this kernel right results."""
        return 0

    def build(self, schema: Schema, types: Types, make: Callable[[Recipe], T]) -> T:
        """What `make` makes of its recipe."""
        try:
            return make(self.build_recipe(schema, types))
        except CompileError as error:
            for other in types.alternatives(schema):
                with suppress(CompileError):
                    return make(self.build_recipe(schema, other))
            raise CompileError(self.explain(schema, types, str(error))) from None

    def for_debugger(self, recipe: Recipe) -> Recipe:
        """The recipe, with line tables that name the author's files."""
        return debugging.with_line_tables(recipe, *["-O0"] * debugging.is_requested())

    def place_of(self, line: CallSite) -> str | None:
        """What to tell the author of a line in its line tables, if it is the author's."""
        return place_in_files(line)

    def text_of(self, line: CallSite) -> str:
        """What the author wrote on such a line."""
        return text_in_files(line)

    def as_written(self) -> "CKernel | None":
        """The kernel that runs the author's own statements, or None if it has none."""
        return self

    def origin(self, symbol: str, schema: Schema, types: Types) -> Origin:
        """How the sanitizer builds it again."""
        written, identity = self.as_written(), self.identity(schema, types)

        def build(make: Callable[[Recipe], T]) -> T:
            if self.identity(schema, types) != identity:
                raise UnavailableError("its source has changed since it was loaded")
            return (written or self).build(schema, types, make)

        def is_rewritten() -> bool:
            kernels = self, written or self
            return len({each.build_recipe(schema, types) for each in kernels}) > 1

        return Origin(
            build,
            lambda library: loader.address_of(library, symbol),
            self.place_of,
            self.text_of,
            is_authored=written is not None,
            has_own_loops=not (self.is_elementwise or self.rows),
            is_rewritten=is_rewritten,
        )

    def program_at(self, symbol: str, address: int, schema: Schema, types: Types) -> Program:
        """The program for one of its functions, which has been loaded."""
        function = CFunction(address, [attr.kind for attr in schema.attrs])
        function.origin = self.origin(symbol, schema, types)
        return Program("c", function)

    def _as_loaded(self, recipe: Recipe) -> Recipe:
        is_debugged = debugging.is_requested() or debugging.is_watched()
        return self.for_debugger(recipe) if is_debugged else recipe

    def open(self, schema: Schema, types: Types) -> ctypes.CDLL:
        """Its prebuilt library, or else a new one, or failing that an outdated prebuilt one."""
        identity = self.identity(schema, types)
        current = prebuilt.find(self.home, identity, self.revision(schema, types))
        if current and not debugging.is_requested():
            with suppress(CompileError):  # It may have been built for a newer system.
                return loader.open_library(current)
        try:
            return self.build(schema, types, lambda it: loader.build_and_open(self._as_loaded(it)))
        except OpError as error:
            if shipped := prebuilt.find(self.home, identity):
                library = loader.open_library(shipped)
                warnings.warn(f"{self} {_OUTDATED}", RuntimeWarning, stacklevel=1)
                return library
            if isinstance(error, UnavailableError) and (self.home / prebuilt.FOLDER).is_dir():
                raise UnavailableError(
                    f"its package was not prebuilt for ({types.of_inputs(schema)}), or the kernel "
                    f"has changed since. So {error}"
                ) from None
            raise
