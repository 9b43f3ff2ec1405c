"""`elementwise` and `c_kernel`: snippets, around which opsdk generates the rest."""

from typing import ClassVar

from opsdk.declare.kernel import Kernel, Request
from opsdk.declare.schema import Schema
from opsdk.errors import InvalidArgumentError
from opsdk.native import codegen
from opsdk.native.build.options import Flags, Paths
from opsdk.native.build.recipe import Recipe, Source
from opsdk.native.codegen import Types
from opsdk.native.element import element_of
from opsdk.native.rows import FramedKernel, TracedKernel
from opsdk.native.snippet import Snippet
from opsdk.native.snippet_kernel import GeneratedKernel
from opsdk.native.uses import Use, use_of
from opsdk.runtime.backend import Program
from opsdk.runtime.shapes import broadcast_axes


def _flags(types: Types) -> tuple[str, ...]:
    # gcc 12 would fuse the halves of a complex product there, although it is told to fuse nothing.
    return ("-fvisibility=hidden", *["-fno-tree-slp-vectorize"] * types.has_complex)


class BodyKernel(GeneratedKernel):
    other_names = " A slot x also has x_numel, x_ndim and x_shape."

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


class ElementwiseKernel(TracedKernel):
    formats: ClassVar[tuple[str, ...]] = ("c", "element")
    is_elementwise = True
    layout = "elementwise"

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

    def portable(self, schema: Schema, types: Types) -> object:
        return element_of(schema, types, self.body, self.preamble)


class IndexedKernel(FramedKernel, ElementwiseKernel):
    """One that needs to know where each element is, which only the frame of a row kernel tells."""


def elementwise(
    statements: str, *, preamble: str = "", flags: Flags = (), libraries: Paths = ()
) -> Kernel:
    """A kernel from C for one element, in which slots and attrs are scalars.

    It broadcasts, takes any strides, and uses vector instructions and threads. Half types are
    computed in float32. `preamble` goes before it, at file scope.

    ```python
    opsdk.elementwise("out = x > 0 ? x : alpha * x;")
    ```
    """
    snippets = Snippet.here("body", statements), Snippet.here("preamble", preamble)
    return elementwise_kernel(*snippets).with_options(flags, libraries)


def elementwise_kernel(body: Snippet, preamble: Snippet) -> ElementwiseKernel:
    names = "OPSDK_INDEX", "OPSDK_UNIFORM", "OPSDK_NORMAL"
    is_indexed = body.mentions(*names) or preamble.mentions(*names)
    return (IndexedKernel if is_indexed else ElementwiseKernel)(body, preamble)


def c_kernel(body: str, *, preamble: str = "", flags: Flags = (), libraries: Paths = ()) -> Kernel:
    """A kernel from the body of a C function, compiled on first use.

    Each slot `x` points to contiguous data, and comes with `x_numel`, `x_ndim` and `x_shape`.
    Attrs go by name. `preamble` goes before the function, at file scope.

    ```python
    opsdk.c_kernel("for (int64_t i = 0; i < x_numel; ++i) out[i] = x[x_numel - 1 - i];")
    ```
    """
    snippets = Snippet.here("body", body), Snippet.here("preamble", preamble)
    return BodyKernel(*snippets).with_options(flags, libraries)
