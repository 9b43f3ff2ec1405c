"""Kernels that go through the compiler: `rowwise`, and the derivatives of it and of `elementwise`.

They import the compiler only when they need it, so that `import opsdk` does not pay for it.
"""

from __future__ import annotations

import math
import platform
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

from opsdk.compiler.source import InexpressibleError, check_size
from opsdk.declare.declaration import Declaration
from opsdk.declare.gradient import Gradient
from opsdk.declare.kernel import DerivableKernel, Kernel, Request
from opsdk.declare.rows import RowSignature
from opsdk.declare.schema import Schema
from opsdk.dtypes import FLOATING, DType, as_dtype
from opsdk.errors import InvalidArgumentError, UnimplementedError
from opsdk.native import codegen
from opsdk.native.build import debugging
from opsdk.native.build.options import Flags, Paths
from opsdk.native.build.recipe import Recipe, Source
from opsdk.native.codegen import Types
from opsdk.native.element import Rows
from opsdk.native.row_layout import lay_out
from opsdk.native.snippet import Snippet
from opsdk.native.snippet_kernel import GeneratedKernel

if TYPE_CHECKING:
    from opsdk.compiler.program import Program
    from opsdk.native.row_code import RowCode

_LARGE_CALL = 1 << 18
_BLOCK, _SHORT_ROW, _LONG_ROW = 32, 128, 512
_FLAGS = ("-fvisibility=hidden", *["-mprefer-vector-width=512"] * (platform.machine() == "x86_64"))


class TracedKernel(GeneratedKernel, DerivableKernel):
    """A snippet that the compiler can read into a graph."""

    @property
    def maps_elements(self) -> bool:
        """Whether it is elementwise, or the gradient of such a kernel."""
        return self.is_elementwise

    def traced(self, schema: Schema, types: Types) -> Program:
        from opsdk.native import row_program

        return row_program.traced(schema, types, self.rows, self.body, self.preamble)

    def derived(self, schema: Schema, gradient: Gradient) -> Kernel:
        kernel = DerivedKernel(self.body, self.preamble, self, schema, gradient, dtypes=self.dtypes)
        return kernel.with_options(self.flags, self.libraries)

    def integer_inputs(
        self,
        schema: Schema,
        known: Collection[int],
        constants: Collection[int],
        wanted: Sequence[int] | None,
    ) -> set[int]:
        from opsdk.native import row_program

        dtype = next(iter(FLOATING & (self.dtypes or FLOATING) or [as_dtype("float32")]))
        try:
            return row_program.try_deriving(self.traced, schema, dtype, known, constants, wanted)
        except InexpressibleError as error:
            raise self.refusal(error) from None

    def index_inputs(self, schema: Schema) -> set[int]:
        """Return the inputs that hold integers whatever the dispatch dtype is, as an index does."""
        fixed = {at for at, dtype in schema.fixed_dtypes.items() if dtype.kind in "iu"}
        try:
            return self.integer_inputs(schema, fixed, (), ())
        except InvalidArgumentError:  # The compiler cannot read it, so its text has to tell.
            names = self.body.subscripts()
            return fixed | {at for at, slot in enumerate(schema.inputs) if slot.name in names}

    def refusal(self, error: InexpressibleError) -> InvalidArgumentError:
        if error.line is None:
            return InvalidArgumentError(f"{self} cannot be derived: {error}")
        snippet = self.body if error.line.role == "body" else self.preamble
        place, text = snippet.locate(error.line.number)
        return InvalidArgumentError(f"{place}: this cannot be derived, as {error}\n    {text}")


class FramedKernel(TracedKernel):
    """A kernel whose code is for one row. csrc/include/opsdk/generated/rows.h hands it each."""

    formats: ClassVar[tuple[str, ...]] = ("c", "rows")
    is_gradient: ClassVar[bool] = False

    def types_for(self, request: Request) -> Types:
        """A large call gets code that counts on its short sizes, and on which outputs are sums."""
        types, specs = super().types_for(request), request.inputs.tensors
        if self.rows is None or all(math.prod(it.shape) < _LARGE_CALL for it in specs):
            return types
        sizes = self.rows.sizes(request.schema, request.inputs)
        has_halves = any(dtype.name == "bfloat16" for dtype in types.tensors)
        return types._replace(
            sizes=tuple((name, n) for name, n in sizes.items() if n <= _SHORT_ROW),
            summed=_summed(self.rows, request) if self.is_gradient else None,
            has_odd_rows=has_halves and any(n % _BLOCK and n < _LONG_ROW for n in sizes.values()),
        )

    def tuned(self, schema: Schema, types: Types) -> Program | None:
        """Return the graph to make its code from, or None to run the body as it was written."""
        return None

    def portable(self, schema: Schema, types: Types) -> Rows:
        return self._code(schema, types).rows()

    def build_recipe(self, schema: Schema, types: Types) -> Recipe:
        from opsdk.native.row_frame import framed

        return Recipe((Source("kernel.c", framed(self._code(schema, types))),), flags=_FLAGS)

    def _code(self, schema: Schema, types: Types) -> RowCode:
        from opsdk.native.row_code import RowCode

        rows, program = None if self.maps_elements else self.rows, self.tuned(schema, types)
        return RowCode(schema, types, rows, self.body, self.preamble, program, self.is_gradient)


@dataclass(frozen=True, eq=False)
class RowKernel(FramedKernel):
    signature: RowSignature
    is_tuned: bool = True
    """If not, the body always runs as it was written. The checker holds the two to each other."""

    layout = "strided"

    @property
    def rows(self) -> RowSignature:
        return self.signature

    def as_written(self) -> RowKernel:
        return replace(self, is_tuned=False)

    def fingerprint(self) -> object:
        return super().fingerprint(), str(self.signature), self.is_tuned

    def identity(self, schema: Schema, types: Types) -> object:
        return ["rowwise", str(self.signature), self.is_tuned, super().identity(schema, types)]

    def check(self, schema: Schema) -> None:
        super().check(schema)
        self.signature.check(schema)
        for name in self.signature.names:
            if name in codegen.declared_names(schema) or codegen.is_taken(name):
                raise InvalidArgumentError(f"the size {name!r} means something else; rename it")
        for slot in *schema.inputs, *schema.outputs:
            if slot.vec:
                raise InvalidArgumentError(
                    f"rowwise takes no Vec, such as {slot}; stack the tensors"
                )
        for slot, source in zip(schema.outputs, schema.inplace, strict=True):
            if source is not None:
                raise InvalidArgumentError(
                    f"rowwise cannot update {schema.inputs[source]} in place; call it with out="
                )
            if not (self.body.mentions(slot.name) or self.preamble.mentions(slot.name)):
                raise InvalidArgumentError(f"{self} never sets '{slot.name}'")

    def tuned(self, schema: Schema, types: Types) -> Program | None:
        from opsdk.compiler.parse import parse

        _check_real(schema, types)
        if not self.is_tuned or debugging.is_requested():
            return None
        try:
            program = self.traced(schema, types)
        except InexpressibleError:
            return None  # As it was written it may run, or else the C compiler says why not.
        # As it was written it would be quicker, but an index on a pointer would go unchecked.
        is_safe_as_written = not parse(self.body.text, self.preamble.text).has_pointers
        return None if program.wastes_work and is_safe_as_written else program


@dataclass(frozen=True, eq=False)
class DerivedKernel(FramedKernel):
    """The gradient of another kernel, whose snippets it shares."""

    primal: TracedKernel
    primal_schema: Schema
    gradient: Gradient

    is_gradient = True

    def __str__(self) -> str:
        return f"the gradient of {self.primal}"

    @property
    def maps_elements(self) -> bool:
        return self.primal.maps_elements

    @property
    def rows(self) -> RowSignature:
        schema = self.primal_schema
        own = self.primal.rows or RowSignature(
            ((),) * len(schema.inputs), ((),) * len(schema.outputs)
        )
        seeds = (own.outputs[index] for index in self.gradient.seeded)
        return RowSignature(
            (*own.inputs, *seeds), tuple(own.inputs[at] for at in self.gradient.wrt)
        )

    def as_written(self) -> None:
        return None

    def fingerprint(self) -> object:
        return "derived", self.primal.fingerprint(), self.gradient.wrt, self.gradient.seeded

    def identity(self, schema: Schema, types: Types) -> object:
        primal = self.primal.identity(self.primal_schema, self._primal_types(types))
        return ["derived", self.gradient.wrt, primal, super().identity(schema, types)]

    def index_inputs(self, schema: Schema) -> set[int]:
        return self.primal.index_inputs(self.primal_schema)

    def _primal_types(self, types: Types) -> Types:
        """An output has the dtype of its gradient. One that has none is computed, and dropped."""
        schema, count = self.primal_schema, len(self.primal_schema.inputs)
        seeds = dict(zip(self.gradient.seeded, types.inputs[count:], strict=True))
        outputs = (
            seeds.get(at, (types.dtype if at in schema.non_differentiable else as_dtype("int64"),))
            for at in range(len(schema.outputs))
        )
        return Types(types.dtype, types.inputs[:count], tuple(outputs), types.integers)

    def traced(self, schema: Schema, types: Types) -> Program:
        from opsdk.native import row_program

        program = self.primal.traced(self.primal_schema, self._primal_types(types))
        return row_program.derived(program, self.primal_schema, self.gradient, schema, types)

    def tuned(self, schema: Schema, types: Types) -> Program:
        _check_real(schema, types)
        try:
            return self.traced(schema, types)
        except InexpressibleError as error:
            raise self.refusal(error) from None


@lru_cache(maxsize=64)
def index_inputs(declaration: Declaration) -> frozenset[int]:
    """Return the inputs that an op's row kernels need as integers."""
    kernels = (each.kernel for each in declaration.kernels if each.kernel.rows)
    traced = (kernel for kernel in kernels if isinstance(kernel, TracedKernel))
    return frozenset(at for kernel in traced for at in kernel.index_inputs(declaration.schema))


def input_dtype(declaration: Declaration, index: int, dtype: DType) -> DType:
    """Return the dtype that an input is likely to have in a call whose dtype is `dtype`."""
    schema = declaration.schema
    leads = dtype.kind in "iu" and index in schema.dispatch_order[:1]
    is_index = index in index_inputs(declaration) and not leads
    return schema.fixed_dtypes.get(index, as_dtype("int64") if is_index else dtype)


def _summed(rows: RowSignature, request: Request) -> tuple[int, ...]:
    sides = (rows.inputs, request.inputs), (rows.outputs, request.outputs)
    ranks = [len(cores[slot]) for cores, side in sides for slot in side.owners()]
    shapes = [spec.shape for _, side in sides for spec in side.tensors]
    outputs = range(len(request.inputs.tensors), len(shapes))
    return lay_out(shapes, ranks, outputs, is_elementwise=False).summed


def _check_real(schema: Schema, types: Types) -> None:
    for slot, dtypes in zip(
        (*schema.inputs, *schema.outputs), (*types.inputs, *types.outputs), strict=True
    ):
        if any(dtype.kind == "c" for dtype in dtypes):
            raise UnimplementedError(
                f"'{slot.name}' is {dtypes[0]}, but rowwise and DeriveGrad take no complex numbers"
            )


def rowwise(
    signature: str, body: str, *, preamble: str = "", flags: Flags = (), libraries: Paths = ()
) -> Kernel:
    """A kernel from C for one row. opsdk fuses and vectorises it, and runs the rows in parallel.

    The signature is a NumPy gufunc's. It names the last axes of each slot, and the axes before
    them broadcast. In the body, `(n)` is `x[i]`, `(m,d)` is `k[j][i]`, and `()` is a scalar.

    ```python
    opsdk.rowwise("(n),(n)->()", "for (int i = 0; i < n; ++i) out += x[i] * y[i];")
    ```
    """
    snippets = Snippet.here("body", body), Snippet.here("preamble", preamble)
    for each in snippets:
        check_size(each.role, each.text)
    return RowKernel(*snippets, RowSignature.parse(signature)).with_options(flags, libraries)
