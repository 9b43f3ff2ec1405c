"""The three ways to write a kernel in C."""

import ctypes
import os
import shlex
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from opsdk.core.kernel import Kernel, ProgramKernel
from opsdk.core.schema import Schema, is_identifier
from opsdk.core.slots import Slot
from opsdk.dtypes import DType
from opsdk.errors import CompileError, InvalidArgumentError, InvalidTypeError, NotFoundError
from opsdk.native import cache, codegen, loader, prebuilt
from opsdk.native.codegen import Types
from opsdk.native.element import element_of
from opsdk.native.recipe import Recipe, Source
from opsdk.native.snippet import Snippet, relocate
from opsdk.runtime.backend import Program
from opsdk.runtime.c_function import CFunction
from opsdk.runtime.call import flatten
from opsdk.runtime.shapes import broadcast_axes

StrPath: TypeAlias = str | os.PathLike[str]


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

    def open(self, schema: Schema, types: Types) -> ctypes.CDLL:
        if library := prebuilt.find(self.home, self.identity(schema, types)):
            return loader.open_library(library)
        return loader.build_and_open(self.build_recipe(schema, types))


def _program(address: int, schema: Schema, *, allocates: bool = True) -> Program:
    kinds = [attr.kind for attr in schema.attrs]
    return Program("c", CFunction(address, kinds, allocates=allocates))


@dataclass(frozen=True, eq=False)
class GeneratedKernel(CKernel):
    """A snippet, compiled once for each combination of dtypes that it meets."""

    body: Snippet
    preamble: Snippet

    def __str__(self) -> str:
        return f"the C kernel at {self.body.site}"

    @property
    def home(self) -> Path:
        return Path(self.body.site.filename).parent

    def identity(self, schema: Schema, types: Types) -> object:
        def slot(declared: Slot, dtypes: Sequence[DType]) -> object:
            names = [dtype.name for dtype in dtypes]
            if not self.is_elementwise:  # Its code does not depend on how many tensors there are.
                names = sorted(set(names)) or [types.dtype.name]
            return [declared.name, declared.vec, declared.optional, names]

        return [
            "elementwise" if self.is_elementwise else "c_kernel",
            self.body.text,
            self.preamble.text,
            types.dtype.name,
            list(map(slot, schema.inputs, types.inputs)),
            list(map(slot, schema.outputs, types.outputs)),
            [[attr.name, attr.type_name] for attr in schema.attrs],
            schema.inplace,
        ]

    def check(self, schema: Schema) -> None:
        codegen.check_names(schema)

    def program(
        self,
        format: str,
        schema: Schema,
        dtype: DType,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
    ) -> Program:
        return _compiled(self, schema, Types.of(dtype, inputs, outputs))


@lru_cache(maxsize=512)
def _compiled(kernel: GeneratedKernel, schema: Schema, types: Types) -> Program:
    snippets = kernel.body, kernel.preamble
    try:
        library = kernel.open(schema, types)
    except CompileError as error:
        message = relocate(str(error), snippets)
        raise CompileError(f"{kernel} did not build for {types.dtype}:\n{message}") from None
    allocates = any(each.mentions("OPSDK_ALLOC", "OPSDK_SCRATCH") for each in snippets)
    return _program(loader.address_of(library, "opsdk_main"), schema, allocates=allocates)


class BodyKernel(GeneratedKernel):
    def build_recipe(self, schema: Schema, types: Types) -> Recipe:
        text = codegen.body_source(schema, types, self.body, self.preamble)
        # By way of the preprocessor's options, the driver does not see it and links no runtime.
        flags = ("-Wp,-fopenmp",) * codegen.is_parallel(self.body, self.preamble)
        return Recipe((Source("kernel.c", text),), flags=("-fvisibility=hidden", *flags))


class ElementwiseKernel(GeneratedKernel):
    formats = ("c", "element")
    is_elementwise = True

    def check(self, schema: Schema) -> None:
        super().check(schema)
        for slot, source in zip(schema.outputs, schema.inplace, strict=True):
            named = self.body.mentions(slot.name) or self.preamble.mentions(slot.name)
            if source is None and not named:
                raise InvalidArgumentError(
                    f"{self} never sets '{slot.name}'; add {slot.name} = ...;"
                )

    def build_recipe(self, schema: Schema, types: Types) -> Recipe:
        text = codegen.elementwise_source(schema, types, self.body, self.preamble)
        return Recipe((Source("kernel.c", text),), flags=("-fvisibility=hidden",))

    def program(
        self,
        format: str,
        schema: Schema,
        dtype: DType,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
    ) -> Program:
        shapes = [spec.shape for spec in flatten(outputs)]
        given = [spec.shape for spec in flatten(inputs)]
        if (
            len(set(shapes)) != 1
            or -1 in shapes[0]
            or any(broadcast_axes(shape, shapes[0]) is None for shape in given)
        ):
            raise InvalidArgumentError(
                "an elementwise kernel's outputs need one shape, to which its inputs broadcast; "
                f"the inputs have {given} and the outputs {shapes}"
            )
        if format == "element":
            return _portable(self, schema, Types.of(dtype, inputs, outputs))
        return super().program(format, schema, dtype, inputs, outputs)


@lru_cache(maxsize=512)
def _portable(kernel: ElementwiseKernel, schema: Schema, types: Types) -> Program:
    return Program("element", element_of(schema, types, kernel.body, kernel.preamble))


@dataclass(frozen=True, eq=False)
class SourceKernel(CKernel):
    recipe: Recipe
    symbol: str

    def __str__(self) -> str:
        return f"the C kernel {self.symbol} in {self.recipe.sources[0].path}"

    @property
    def home(self) -> Path:
        return Path(self.recipe.sources[0].path).parent

    def identity(self, schema: Schema, types: Types) -> object:
        digests = [cache.digest(source.path) for source in self.recipe.sources]
        libraries = [os.path.basename(each) for each in self.recipe.libraries]
        return ["c_source", digests, self.recipe.flags, libraries]

    def build_recipe(self, schema: Schema, types: Types) -> Recipe:
        return self.recipe

    def check(self, schema: Schema) -> None:
        """It reads the call record for itself, so any op will do."""

    def program(
        self,
        format: str,
        schema: Schema,
        dtype: DType,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
    ) -> Program:
        return _linked(self, schema, Types(dtype, (), ()))


@lru_cache(maxsize=512)
def _linked(kernel: SourceKernel, schema: Schema, types: Types) -> Program:
    try:
        library = kernel.open(schema, types)
    except CompileError as error:
        raise CompileError(f"{kernel} did not build:\n{error}") from None
    return _program(loader.address_of(library, kernel.symbol), schema)


def elementwise(statements: str, *, preamble: str = "") -> Kernel:
    """A kernel from C for one element, in which slots and attrs are scalars.

    It broadcasts, takes any strides, and uses vector instructions and threads. Half types are
    computed in float32. `preamble` goes before it, at file scope.

    ```python
    opsdk.elementwise("out = x > 0 ? x : alpha * x;")
    ```
    """
    return ElementwiseKernel(Snippet.here("body", statements), Snippet.here("preamble", preamble))


def c_kernel(body: str, *, preamble: str = "") -> Kernel:
    """A kernel from the body of a C function, compiled on first use.

    Each slot `x` points to contiguous data, and comes with `x_numel`, `x_ndim` and `x_shape`.
    Attrs go by name. `preamble` goes before the function, at file scope.

    ```python
    opsdk.c_kernel("for (int64_t i = 0; i < x_numel; ++i) out[i] = x[x_numel - 1 - i];")
    ```
    """
    return BodyKernel(Snippet.here("body", body), Snippet.here("preamble", preamble))


def c_source(
    path: StrPath | Iterable[StrPath],
    symbol: str,
    *,
    include_dirs: StrPath | Iterable[StrPath] = (),
    flags: str | Iterable[str] = (),
    library_dirs: StrPath | Iterable[StrPath] = (),
    libraries: StrPath | Iterable[StrPath] = (),
) -> Kernel:
    """A kernel from a function in one or more C or C++ files that include `<opsdk/kernel.h>`.

    A library is a name, as for `-l`, or the path of a file.

    ```python
    opsdk.c_source("softmax.cc", "softmax", include_dirs=["third_party"], libraries=["z"])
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
            raise NotFoundError(f"there is no source file {each}")
    recipe = Recipe(
        tuple(map(Source, paths)),
        absolute_paths(include_dirs),
        tuple(shlex.split(flags)) if isinstance(flags, str) else _strings(flags),
        absolute_paths(library_dirs),
        tuple(os.path.abspath(each) if os.sep in each else each for each in _strings(libraries)),
    )
    return SourceKernel(recipe, symbol)


def _strings(values: StrPath | Iterable[StrPath]) -> tuple[str, ...]:
    try:
        return tuple(
            map(os.fsdecode, [values] if isinstance(values, str | os.PathLike) else values)
        )
    except TypeError:
        raise InvalidTypeError(
            f"expected a string, a path or a list of them, received {values!r}"
        ) from None


def absolute_paths(paths: StrPath | Iterable[StrPath]) -> tuple[str, ...]:
    return tuple(map(os.path.abspath, _strings(paths)))
