"""`elementwise` and `c_kernel`: snippets, around which opsdk generates the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from opsdk.declare.kernel import Kernel, Request
from opsdk.declare.schema import Schema
from opsdk.declare.slots import Slot
from opsdk.dtypes import HALF, DType
from opsdk.errors import InvalidArgumentError
from opsdk.native import codegen
from opsdk.native.build import loader
from opsdk.native.build.recipe import Recipe, Source
from opsdk.native.codegen import Types
from opsdk.native.compiled import CKernel, c_program
from opsdk.native.element import element_of
from opsdk.native.snippet import Snippet, relocate
from opsdk.native.uses import Use, use_of
from opsdk.runtime.backend import Program
from opsdk.runtime.shapes import broadcast_axes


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

    def fingerprint(self) -> object:
        return "generated", self.is_elementwise, self.body.text, self.preamble.text

    def identity(self, schema: Schema, types: Types) -> object:
        def slot(declared: Slot, dtypes: Sequence[DType]) -> object:
            names = [dtype.name for dtype in dtypes]
            if not self.is_elementwise:  # Its code does not depend on how many tensors there are.
                names = sorted(set(names)) or [types.dtype.name] * (not declared.optional)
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

    def revision(self, schema: Schema, types: Types) -> int:
        """Revision 0 misread bool bytes above 1, and rounded a double to a half twice."""
        reads_bools = any(dtype.kind == "b" for slot in types.inputs for dtype in slot)
        narrows = any(types.needs_double(dtype) for slot in types.outputs for dtype in slot)
        return int(reads_bools or narrows)

    def explain(self, schema: Schema, types: Types, errors: str) -> str:
        if macros := codegen.macros_among_names(errors):
            return f"{self} did not build: in C, {macros[0]!r} is a macro; rename that slot or attr"
        dtypes = types.dtype if len(set(types.tensors)) == 1 else f"({types.of_inputs(schema)})"
        lines = [
            f"{self} did not build for {dtypes}:",
            relocate(errors, [self.body, self.preamble]),
        ]
        if "undeclared" in errors:
            names = ", ".join(codegen.declared_names(schema))
            facts = "" if self.is_elementwise else " A slot x also has x_numel, x_ndim and x_shape."
            lines.append(f"In C, the op's slots and attrs are {names}.{facts}")
        elif "float16" in errors and HALF & types.tensors:
            lines.append("Read a half type with OPSDK_LOAD(x, i), and write it with OPSDK_STORE.")
        return "\n".join(lines)

    def check(self, schema: Schema) -> None:
        codegen.check_names(schema)

    def program(self, request: Request) -> Program:
        types = Types.of(request.dtype, request.inputs, request.outputs)
        return (_compiled if request.format == "c" else _portable)(self, request.schema, types)


@lru_cache(maxsize=512)
def _compiled(kernel: GeneratedKernel, schema: Schema, types: Types) -> Program:
    return c_program(loader.address_of(kernel.open(schema, types), "opsdk_main"), schema)


def _flags(types: Types) -> tuple[str, ...]:
    # gcc 12 would fuse the halves of a complex product there, although it is told to fuse nothing.
    return ("-fvisibility=hidden", *["-fno-tree-slp-vectorize"] * types.has_complex)


class BodyKernel(GeneratedKernel):
    def check(self, schema: Schema) -> None:
        super().check(schema)
        for name in (slot.name for slot in schema.outputs):
            if self.body.only_assigns(name) and not self.preamble.mentions(name):
                raise InvalidArgumentError(
                    f"{self} sets the pointer '{name}', and never what it points to; "
                    f"write {name}[i] = ... in a loop, or use opsdk.elementwise"
                )

    def build_recipe(self, schema: Schema, types: Types) -> Recipe:
        text = codegen.body_source(schema, types, self.body, self.preamble)
        # By way of the preprocessor's options, the driver does not see it and links no runtime.
        flags = ("-Wp,-fopenmp",) * codegen.is_parallel(self.body, self.preamble)
        return Recipe((Source("kernel.c", text),), flags=(*_flags(types), *flags))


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

    def revision(self, schema: Schema, types: Types) -> int:
        """Revision 0 also kept a changed attr, and lost a write to an in-place input."""
        text = self.body, self.preamble
        uses = [use_of(name, *text) for name in schema.attr_names]
        for slot, source in zip(schema.outputs, schema.inplace, strict=True):
            if source is not None and self.body.mentions(slot.name):
                uses.append(codegen.slot_use(schema.inputs[source], *text))
        return max(super().revision(schema, types), int(any(Use.WRITTEN in it for it in uses)))

    def build_recipe(self, schema: Schema, types: Types) -> Recipe:
        text = codegen.elementwise_source(schema, types, self.body, self.preamble)
        return Recipe((Source("kernel.c", text),), flags=_flags(types))

    def program(self, request: Request) -> Program:
        shapes = [spec.shape for spec in request.outputs.tensors]
        given = [spec.shape for spec in request.inputs.tensors]
        if (
            len(set(shapes)) != 1
            or -1 in shapes[0]
            or any(broadcast_axes(shape, shapes[0]) is None for shape in given)
        ):
            raise InvalidArgumentError(
                "an elementwise kernel's outputs need one shape, to which its inputs broadcast; "
                f"the inputs have {given} and the outputs {shapes}"
            )
        return super().program(request)


@lru_cache(maxsize=512)
def _portable(kernel: GeneratedKernel, schema: Schema, types: Types) -> Program:
    return Program("element", element_of(schema, types, kernel.body, kernel.preamble))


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
